from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("experiments.pages.urls")),
    path("", include("experiments.builder.urls")),
    path("", include("experiments.accounts.urls")),
    path("admin/", admin.site.urls),
]
