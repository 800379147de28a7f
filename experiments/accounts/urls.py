from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="admin/login.html"), name="login"),
    path("sign-out/", LogoutView.as_view(), name="logout"),
]
