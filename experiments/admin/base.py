"""What the admin pages share."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator

from experiments.models.fields import JSONTextField

MAX_CHARACTERS_SHOWN = 20_000
EXPERIMENTS_LARGE_COLUMNS = tuple(
    f"experiment__{name}" for name in ("spec", "resolved_spec", "verdicts", "answers", "tuning", "audit", "search")
)


def shown_json(data: Any) -> str:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    return format_html("<pre>{}</pre>", Truncator(text).chars(MAX_CHARACTERS_SHOWN))


class _Decoder(json.JSONDecoder):
    """Django's field expects only JSONDecodeError, but a huge number or deep nesting raises others."""

    def decode(self, s: str, *_: Any) -> Any:
        try:
            return super().decode(s)
        except (ValueError, RecursionError) as error:
            raise json.JSONDecodeError(str(error), s, 0) from None


class Admin(admin.ModelAdmin[Any]):
    formfield_overrides = {JSONTextField: {"decoder": _Decoder}}


class NoAdding(Admin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class ReadOnly(NoAdding):
    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class PartOfExperiment(ReadOnly):
    large_columns: tuple[str, ...] = ()
    search_fields = ["experiment__name"]
    ordering = ["-id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request).select_related("experiment")
        return rows.defer(*self.large_columns, *EXPERIMENTS_LARGE_COLUMNS)
