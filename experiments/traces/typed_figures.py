"""Figures as people copy them from a dashboard into a form, where a bare 800 is as likely to be milliseconds."""

import re
from collections.abc import Mapping

from engine.importing.figures import Figures
from engine.metrics import METRICS
from engine.planning.key_values import unit_of_field
from engine.spec.errors import Problem, SpecError
from engine.spec.values import is_plain_number, refuse_commas

_SHOWN = 64  # Characters of a figure that a message repeats.
_LIKELY_UNITS = {
    "time": 'needs a unit, such as "{0}ms" or "{0}s"',
    "rate": 'needs a unit, such as "{0}/s" or "{0}/min"',
    "share": 'needs a percent sign, such as "2%" for 2 in 100',
}
_UNIT_OF_METRIC = {"seconds": "time", "per_second": "rate", "share": "share"}
# Only words for the same thing: "3 retries" are 4 attempts, and "8 threads" are not 8 workers.
_NOUNS = {
    "workers": "(?:worker|pod|replica|instance|container|dyno)s?|(?:worker )?process(?:es)?",
    "concurrency": "(?:slot|thread|job|task)s?|process(?:es)?",
    "max_attempts": "attempts?|try|tries",
}


def _unit_of(key: str) -> str | None:
    return unit_of_field(Figures.model_fields[key]) if key in Figures.model_fields else None


def _require_unit(unit: str | None, text: str, subject: str = "") -> None:
    number = text.strip()
    if unit and is_plain_number(number) and float(number) > 0:
        raise ValueError(subject + _LIKELY_UNITS[unit].format(number[:_SHOWN]))


def read_figure(key: str, text: str) -> str:
    """The text of the box for that key of `Figures`, as the engine reads it. Raises ValueError if it is ambiguous."""
    if key in _NOUNS:
        refuse_commas(text[:_SHOWN])
        match = re.fullmatch(rf"([0-9]+)\s*(?:{_NOUNS[key]})", text.strip(), re.IGNORECASE)
        return match[1] if match else text
    if key == "seen":
        for name, _, value in (pair.strip().partition("=") for pair in text.split(",")):
            if metric := METRICS.get(name.strip()):
                _require_unit(_UNIT_OF_METRIC.get(metric.unit), value, f"{metric.name} ")
    elif unit := _unit_of(key):
        for item in re.split(r"(?<![0-9]),|,(?![0-9])", text):  # A list is not cut inside a number.
            refuse_commas(item.strip()[:_SHOWN])
            _require_unit(unit, item)
    return text


def read_figures(texts: Mapping[str, str]) -> dict[str, str]:
    """Raises SpecError, with a problem for each box."""
    read, problems = {}, []
    for key, text in texts.items():
        try:
            read[key] = read_figure(key, text)
        except ValueError as error:
            problems.append(Problem((key,), str(error)))
    if problems:
        raise SpecError(problems)
    return read


def with_unit(key: str, text: str) -> str:
    """A stored figure, whose bare number is in the engine's own unit, as a form takes it."""
    if not ((unit := _unit_of(key)) and is_plain_number(text)):
        return text
    return f"{float(text) * 100:.12g}%" if unit == "share" else text + {"time": "s", "rate": "/s"}[unit]
