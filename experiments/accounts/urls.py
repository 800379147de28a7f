from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from experiments.accounts import sign_in, tokens

urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="accounts/sign_in.html"), name="login"),
    path("sign-in/<int:user_id>/<str:token>/", sign_in.follow_link, name="sign-in-link"),
    path("sign-out/", login_not_required(LogoutView.as_view()), name="logout"),
    path("session/", sign_in.session, name="session"),
    path("password/", sign_in.ChangePassword.as_view(), name="password"),
    path("tokens/", tokens.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", tokens.revoke_token, name="revoke-token"),
]
