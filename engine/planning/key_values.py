"""The values of a spec's keys, with their units."""

from functools import lru_cache
from typing import Any, get_args

from pydantic.fields import FieldInfo

from engine.planning.cells import show_value
from engine.spec.experiment import Experiment
from engine.spec.parsing import field_types
from engine.spec.values import Spec, Unit, parse_quantity, parse_rate, parse_share, parse_time
from engine.units import NOTHING, show_rate, show_share, show_time

_PARSERS = {"time": parse_time, "share": parse_share, "rate": parse_rate}


@lru_cache(maxsize=4096)
def unit_of(key: str) -> str | None:
    """For a key such as "policy.retry.base": "time", "share" or "rate", or None if it has no unit."""
    *tables, name = key.replace("policy.", "policies.", 1).split(".")
    for table in field_types(Experiment, tables):
        if issubclass(table, Spec) and (field := table.model_fields.get(name)):
            return unit_of_field(field)
    return None


def unit_of_field(field: FieldInfo) -> str | None:
    return _unit_in([*field.metadata, field.annotation])


def _unit_in(parts: Any) -> str | None:
    units = (part.name if isinstance(part, Unit) else _unit_in(get_args(part)) for part in parts)
    return next(filter(None, units), None)


def as_number(key: str, value: Any) -> float | None:
    """The number that 4, "5m", "20/min" or "12%" stands for. None for any other kind of value."""
    # A word such as "none" or "lease" may stand where a number can.
    if isinstance(value, str) and not value.isalpha():
        # An autoscaler's target takes its unit from the signal.
        is_target = key.startswith("policy.autoscale.") and key.endswith(".target")
        parser = parse_quantity if is_target else _PARSERS.get(unit_of(key) or "")
        return parser and float(parser(value))
    return float(value) if type(value) in (int, float) else None


def show_setting(key: str, value: Any, *, rounded: bool = False) -> str:
    if value is None:
        return NOTHING
    number, unit = as_number(key, value), unit_of(key)
    if number is None or (unit is None and isinstance(value, str)):
        return show_value(value)
    if unit == "time":
        return show_time(number) if rounded else f"{show_value(number)} s"
    if unit == "share":
        return show_share(number) if rounded else f"{show_value(number * 100)}%"
    if unit == "rate":
        shown = show_rate(number)
        return shown if rounded or parse_rate(shown.replace(",", "")) == number else f"{show_value(number)}/s"
    return f"{number:.4g}" if rounded and not number.is_integer() and number < 1000 else show_value(value)
