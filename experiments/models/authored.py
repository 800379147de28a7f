from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import models
from django.utils import timezone


class Authored(models.Model):
    """Something that the whole team sees, and that only its author or staff change. It outlives its author."""

    author = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, blank=True, on_delete=models.SET_NULL)
    created_at = models.DateTimeField(default=timezone.now, editable=False, db_index=True)

    class Meta:
        abstract = True

    def can_change(self, user: User | AnonymousUser) -> bool:
        return user.is_authenticated and (user.is_staff or user.pk == self.author_id)

    def check_can_change(self, user: User | AnonymousUser) -> None:
        if not self.can_change(user):
            raise PermissionDenied(f"Only its author or staff may change this {self._meta.verbose_name}.")
