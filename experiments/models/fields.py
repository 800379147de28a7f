from typing import Any

from django import forms
from django.db import models
from pydantic_core import from_json, to_json


class JSONTextField(models.Field[Any, Any]):
    """JSON kept as text. PostgreSQL's jsonb would reorder keys and rewrite numbers, and both matter here."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str, *_: object) -> Any:
        return from_json(value)

    def get_prep_value(self, value: Any) -> str:
        return to_json(value).decode()

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        return super().formfield(*args, **{"form_class": forms.JSONField, **kwargs})
