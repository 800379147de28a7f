"""Signing in, and API tokens."""

from django.contrib.auth.models import User
from django.http import HttpRequest


class SignedInRequest(HttpRequest):
    """For type annotations: the request of a view that needs a signed-in user, as nearly all do."""

    user: User
