"""Settings read from the environment. A bad value is refused by name, before anything starts."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import environ
from django.core.exceptions import ImproperlyConfigured


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _url(name: str, *schemes: str) -> str:
    url = _text(name)
    if url and not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise ImproperlyConfigured(f"{name} must begin with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    return url


def _needs(package: str, name: str) -> None:
    if not find_spec(package):
        raise ImproperlyConfigured(f'{name} needs the {package} package: install QueueLab with its "production" extra')


def whole_number(name: str, default: int, least: int = 1, most: int = 10**9) -> int:
    text = _text(name) or str(default)
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise ImproperlyConfigured(f"{name} must be a whole number from {least} to {most:,}")
    return int(text)


def one_of(name: str, default: str, *others: str) -> str:
    if (value := _text(name).upper() or default) not in (default, *others):
        raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}")
    return value


def time_zone() -> str:
    try:
        return ZoneInfo(_text("QUEUELAB_TIME_ZONE") or "UTC").key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ImproperlyConfigured("QUEUELAB_TIME_ZONE must name a time zone, such as Europe/Paris") from None


def public_url() -> str:
    url = _url("QUEUELAB_URL", "https", "http").removesuffix("/")
    if url and (urlsplit(url).path or not urlsplit(url).hostname):
        raise ImproperlyConfigured("QUEUELAB_URL must be a host with no path, such as https://queuelab.example.com")
    return url


def broker_url() -> str:
    return _url("CELERY_BROKER_URL", "redis", "rediss", "amqp", "amqps")


def mail_server() -> dict[str, Any]:
    """Django's EMAIL_ settings. Empty if no mail is to be sent."""
    if not (url := _url("EMAIL_URL", "smtp", "smtp+tls", "smtp+ssl")):
        return {}
    try:
        given: dict[str, Any] = environ.Env.email_url_config(url)
    except ValueError:
        given = {}
    if not given.get("EMAIL_HOST"):
        raise ImproperlyConfigured("EMAIL_URL must be like smtp+tls://user:password@mail.example.com:587")
    usual_port = 465 if given.get("EMAIL_USE_SSL") else 587 if given.get("EMAIL_USE_TLS") else 25
    return given | {"EMAIL_PORT": given["EMAIL_PORT"] or usual_port}


def database(home: Path) -> dict[str, Any]:
    url = _url("DATABASE_URL", "postgres", "postgresql", "sqlite")
    given: dict[str, Any] = environ.Env.db_url_config(url) if url else {"NAME": home / "queuelab.sqlite3"}
    options: dict[str, Any]
    if url.startswith("postgres"):
        _needs("psycopg", "DATABASE_URL")
        # A machine that freezes in the middle of a transaction must not keep its locks.
        options = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=20s"}
    else:
        # Without IMMEDIATE, a transaction that reads and then writes fails at once with "database is locked".
        # Without secure_delete, an upload's raw file would stay in the free pages.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas}
    usual = {"ENGINE": "django.db.backends.sqlite3", "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
    return usual | given | {"OPTIONS": options | given.get("OPTIONS", {})}
