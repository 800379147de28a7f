"""The values of a spec's keys, with their units."""

from functools import lru_cache
from typing import Any, get_args

from engine.planning.cells import show_value
from engine.spec.experiment import Experiment
from engine.spec.parsing import field_types
from engine.spec.values import Spec, Unit, parse_share, parse_time
from engine.units import NOTHING, show_share, show_time


@lru_cache(maxsize=4096)
def unit_of(key: str) -> str | None:
    """ "time" or "share" for a key such as "policy.retry.base", or None if it has no unit."""
    *tables, name = key.replace("policy.", "policies.", 1).split(".")
    for table in field_types(Experiment, tables):
        if issubclass(table, Spec) and (field := table.model_fields.get(name)):
            return _unit_in([*field.metadata, field.annotation])
    return None


def _unit_in(parts: Any) -> str | None:
    units = (part.name if isinstance(part, Unit) else _unit_in(get_args(part)) for part in parts)
    return next(filter(None, units), None)


def as_number(key: str, value: Any) -> float | None:
    """The number that 4, "5m" or "12%" stands for. None for any other kind of value."""
    unit = unit_of(key)
    if unit and isinstance(value, str):
        return float(parse_time(value) if unit == "time" else parse_share(value))
    return float(value) if type(value) in (int, float) else None


def show_setting(key: str, value: Any, *, rounded: bool = False) -> str:
    if value is None:
        return NOTHING
    number, unit = as_number(key, value), unit_of(key)
    if number is None:
        return show_value(value)
    if unit == "time":
        return show_time(number) if rounded else f"{show_value(number)} s"
    if unit == "share":
        return show_share(number) if rounded else f"{show_value(number * 100)}%"
    return f"{number:.4g}" if rounded and not number.is_integer() and number < 1000 else show_value(value)
