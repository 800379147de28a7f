from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_GET

from experiments.accounts import SignedInRequest
from experiments.accounts.links import link_tokens


@login_not_required
@require_GET
@never_cache
@transaction.atomic
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = User.objects.select_for_update().filter(pk=user_id, is_active=True).first()
    if user and link_tokens.check_token(user, token):
        login(request, user, "django.contrib.auth.backends.ModelBackend")
    elif not request.user.is_authenticated:
        messages.warning(request, "That sign-in link has been used, or has expired.")
        return redirect("login")
    return redirect("/")


@require_GET
@never_cache
@ensure_csrf_cookie
def session(request: HttpRequest) -> HttpResponse:
    """Pages ask for this to learn whether their user is signed in."""
    return HttpResponse()


class ChangePassword(SuccessMessageMixin[PasswordChangeForm], PasswordChangeView):
    request: SignedInRequest
    template_name = "accounts/password.html"
    success_url = "/"
    success_message = "Your password has been saved."

    def get_form_class(self) -> Any:
        """A user who has only ever signed in by link has no old password to give."""
        return PasswordChangeForm if self.request.user.has_usable_password() else SetPasswordForm


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    return render(request, "accounts/sign_in.html", {"locked_out": True}, status=429)


def client_address(request: HttpRequest) -> str:
    """For throttling. Behind a proxy, the last forwarded address is the one that the proxy itself saw."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.QUEUELAB_BEHIND_PROXY else ""
    return forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", "")
