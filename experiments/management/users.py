"""Whom a command acts for, and where they find the site."""

from pathlib import Path

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser

DEFAULT_PORT = 8000


def add_user_argument(parser: CommandParser) -> None:
    parser.add_argument("--user", help="A username (default: the owner).")


def owner() -> User:
    """The first active superuser. A new site gets one named "owner", with no password."""
    if found := User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first():
        return found
    defaults = {"is_superuser": True, "is_staff": True, "password": make_password(None)}
    user = User.objects.get_or_create(username="owner", defaults=defaults)[0]
    if not (user.is_active and user.is_superuser):
        raise CommandError("There is no active superuser. Add one with `queuelab createsuperuser`.")
    return user


def chosen_user(username: str | None) -> User:
    if username is None:
        return owner()
    if user := User.objects.filter(username=username, is_active=True).first():
        return user
    raise CommandError(f'--user: there is no active user named "{username}".', returncode=2)


def address_file() -> Path:
    """Where `serve` leaves its address."""
    return settings.QUEUELAB_HOME / "address"


def site_address() -> str:
    served = address_file().read_text() if address_file().exists() else ""
    return settings.QUEUELAB_URL or served or f"http://127.0.0.1:{DEFAULT_PORT}"
