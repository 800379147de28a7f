"""Ways in without a password: share links and API tokens."""

import hashlib
import secrets
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import OperationalError, models
from django.urls import reverse
from django.utils import timezone

from experiments.models.authored import Authored
from experiments.models.experiment import Experiment

LAST_USE_PRECISION = timedelta(minutes=1)


def new_secret() -> str:
    return secrets.token_urlsafe(24)


class ShareLink(Authored):
    """Lets whoever holds it read one experiment. Deleting it revokes it."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="share_links")
    token = models.CharField(max_length=64, unique=True, default=new_secret, editable=False)

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"Link {self.token[:6]}…"

    def get_absolute_url(self) -> str:
        return reverse("shared", args=[self.token])


class ApiToken(models.Model):
    """Acts as its user. Only a digest is stored; the secret is random, so a fast hash is enough."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=120)
    prefix = models.CharField(max_length=12, editable=False, help_text="How the token begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-created_at"]
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue(cls, user: User, name: str) -> tuple["ApiToken", str]:
        """A new token and its secret, which cannot be read again."""
        secret = f"ql_{new_secret()}"
        return cls.objects.create(user=user, name=name, prefix=secret[:8], digest=cls.digest_of(secret)), secret

    @classmethod
    def user_of(cls, secret: str) -> User | None:
        try:
            token = cls.objects.select_related("user").get(digest=cls.digest_of(secret))
        except cls.DoesNotExist:
            return None
        if not token.user.is_active:
            return None
        now = timezone.now()
        if not token.last_used_at or now - token.last_used_at > LAST_USE_PRECISION:
            with suppress(OperationalError):  # Results can still be read from a full disk.
                cls.objects.filter(pk=token.pk).update(last_used_at=now)
        return token.user

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()
