"""Single-use sign-in links, so that someone who runs QueueLab for themselves needs no password."""

from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse


class _LinkTokens(PasswordResetTokenGenerator):
    key_salt = "queuelab.sign-in"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        # Signing in moves `last_login`, which uses up the link.
        return f"{user.pk} {user.password} {user.last_login and user.last_login.timestamp()} {timestamp}"


link_tokens = _LinkTokens()


def sign_in_path(user: User) -> str:
    return reverse("sign-in-link", args=[user.pk, link_tokens.make_token(user)])
