from typing import ClassVar, Literal, Self

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import models
from django.shortcuts import get_object_or_404
from django.utils import timezone

Action = Literal["change", "delete"]


class Authored(models.Model):
    """Something that the whole team sees. It outlives its author.

    Its author may change and delete it. Anyone else needs Django's permission for that, as the Editors group has.
    """

    author = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, blank=True, on_delete=models.SET_NULL)
    created_at = models.DateTimeField(default=timezone.now, editable=False, db_index=True)

    permissions_of: ClassVar[str] = ""  # The name of the model whose permissions apply, if not its own.

    class Meta:
        abstract = True

    @classmethod
    def to_change(cls, user: User | AnonymousUser, pk: int) -> Self:
        """Raises Http404 or PermissionDenied."""
        found = get_object_or_404(cls, pk=pk)
        found.check_can_change(user)
        return found

    def can_change(self, user: User | AnonymousUser) -> bool:
        return self._allows(user, "change")

    def can_delete(self, user: User | AnonymousUser) -> bool:
        return self._allows(user, "delete")

    def check_can_change(self, user: User | AnonymousUser) -> None:
        self._check(user, "change")

    def check_can_delete(self, user: User | AnonymousUser) -> None:
        self._check(user, "delete")

    def _allows(self, user: User | AnonymousUser, action: Action) -> bool:
        permission = f"{self._meta.app_label}.{action}_{self.permissions_of or self._meta.model_name}"
        return user.is_authenticated and (user.pk == self.author_id or user.has_perm(permission))

    def _check(self, user: User | AnonymousUser, action: Action) -> None:
        if not self._allows(user, action):
            raise PermissionDenied(f"Only its author or an editor may {action} this {self._meta.verbose_name}.")
