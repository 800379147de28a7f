"""Keeps a form that was opened before the last change, as in a second tab, from silently undoing that change."""

import hashlib
from collections.abc import Iterable

from django.db.models import Model
from django.http import HttpRequest


class OptimisticLock:
    """Make it before the form is validated, since that writes to the row. The form posts `value` as "lock_version"."""

    def __init__(self, request: HttpRequest, row: Model, fields: Iterable[str]) -> None:
        self._row, self._fields = row, list(fields)
        self._stored = self._digest()
        self.value = request.POST.get("lock_version") or self._stored
        self.conflict = False

    def allows_saving(self) -> bool:
        """It refuses once. Shown again, the form holds the stored version, and so can replace it."""
        self.conflict = self._stored not in (self.value, self._digest())
        self.value = self._stored
        return not self.conflict

    @property
    def status(self) -> int:
        return 409 if self.conflict else 200

    def _digest(self) -> str:
        values = [self._row.serializable_value(name) for name in self._fields]
        return hashlib.sha256(repr(values).encode()).hexdigest()
