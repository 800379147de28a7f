"""Tables that lie over others, key by key: a policy over its preset, and a queue's settings over its policy."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationInfo, field_validator

from engine.spec.values import Spec


class Layer(Spec, frozen=True):
    """A table in which "none" switches off what the layer beneath has set. TOML has no null to say it with."""

    @field_validator("*", mode="before")
    @classmethod
    def _none(cls, value: Any, info: ValidationInfo) -> Any:
        return None if value == "none" and cls.model_fields[str(info.field_name)].default is None else value


def resting_on(beneath: Any, written: Any) -> Any:
    """`written`, with the values of `beneath` for the keys that it leaves out. Those keys still count as left out."""
    if not isinstance(written, Spec):
        return written
    if type(beneath) is not type(written):
        beneath = type(written)()
    layered = written.model_copy()
    vars(layered).update(values_over(beneath, written))
    return layered


def values_over(beneath: Spec, written: Spec) -> dict[str, Any]:
    """Each key of `beneath`, as `written` leaves it."""
    return {key: _value_at(key, value, written) for key, value in vars(beneath).items()}


def _value_at(key: str, beneath: Any, written: Spec) -> Any:
    if key in written.model_fields_set:
        return resting_on(beneath, getattr(written, key))
    return beneath


def as_defaults(value: Any) -> Any:
    """A copy in which no key counts as written, to lie beneath others."""
    if not isinstance(value, Spec):
        return value
    return type(value).model_construct(set(), **{key: as_defaults(inner) for key, inner in vars(value).items()})


def keep_set(model: Spec, dumped: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in dumped.items() if key in model.model_fields_set}
    return {
        key: keep_set(inner, value) if isinstance(inner := getattr(model, key), Spec) else value
        for key, value in kept.items()
    }


def dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested tables, by a key such as "retry.base"."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
