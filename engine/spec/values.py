"""The kinds of value that a spec is made of: times, shares, counts and names."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, WithJsonSchema

MAX_SECONDS = 10**10
MAX_COUNT = 2**31 - 1
SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

_UNIT_WORDS = {
    "us": ("usec", "microsecond"),
    "ms": ("msec", "milli", "millisecond"),
    "s": ("sec", "second"),
    "min": ("min", "minute"),
    "h": ("hr", "hour"),
    "d": ("day",),
    "w": ("wk", "week"),
}
_SECONDS_IN_WORD = SECONDS_IN | {
    word + plural: SECONDS_IN[unit] for unit, words in _UNIT_WORDS.items() for word in words for plural in ("", "s")
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_UNIT = "|".join(sorted(_SECONDS_IN_WORD, key=len, reverse=True))
_TIME_PART = re.compile(rf"({_NUMBER})\s*({_UNIT})\s*")
_PLAIN_NUMBER = re.compile(rf"[+-]?{_NUMBER}")
_PER = re.compile(r"/|(?<![a-z])per\b", re.IGNORECASE)
_RATE = re.compile(
    rf"(?P<count>{_NUMBER})\s*(?P<thousands>k)?\s*(?:(?:job|task|message|msg|request|req)s?\s*)?"
    rf"(?:{_PER.pattern})\s*(?P<length>{_NUMBER})?\s*(?P<unit>{_UNIT})"
)
_WITH_COMMAS = re.compile(r"[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_LONGEST_VALUE = 64


class Spec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """A table of the experiment file."""


@dataclass(frozen=True)
class Unit:
    """Marks a type with what it measures, for forms and the reference."""

    name: Literal["time", "share", "rate"]


def _typed(text: str) -> str:
    if len(text) > _LONGEST_VALUE:
        raise ValueError(f"must be at most {_LONGEST_VALUE} characters long")
    refuse_commas(text.strip())
    return text.strip().lower()


def refuse_commas(text: str) -> None:
    """ "1,200" is 1200 in some countries and 1.2 in others."""
    if not (match := _WITH_COMMAS.search(text)):
        return
    number = match[0]
    readings = [number.replace(",", "")] if _THOUSANDS.fullmatch(number) else []
    if number.count(",") == 1 and "." not in number:
        readings.append(number.replace(",", ".").rstrip("0").rstrip("."))
    ways = " or ".join(f'"{text.replace(number, each, 1)}"' for each in readings)
    raise ValueError("must have no comma in a number" + f": write {ways}" * bool(ways))


def is_plain_number(text: str) -> bool:
    return len(text) <= _LONGEST_VALUE and bool(_PLAIN_NUMBER.fullmatch(text.lower()))


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def parse_time(value: Any) -> Any:
    """Turn "1h30m" or "90 minutes" into 5400.0. Anything but text is left for the field's own checks."""
    if not isinstance(value, str):
        return _not_boolean(value)
    text = _typed(value)
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    if not text or _TIME_PART.sub("", text):
        raise ValueError(
            f'must be a number of seconds or a time such as "250ms", "30s", "1h30m" or "2d", not {value!r}'
        )
    return round(sum(float(number) * _SECONDS_IN_WORD[unit] for number, unit in _TIME_PART.findall(text)), 9)


def parse_share(value: Any) -> Any:
    """Turn "12%" into 0.12."""
    share = _not_boolean(value)
    if isinstance(value, str):
        text = _typed(value)
        number = text.removesuffix("%").strip()
        if not _PLAIN_NUMBER.fullmatch(number):
            raise ValueError(f'must be a number from 0 to 1 or a percentage such as "12%", not {value!r}')
        share = float(f"{float(number) / 100:.15g}") if text.endswith("%") else float(number)
    if isinstance(share, int | float) and not 0 <= share <= 1:
        raise ValueError(f'must be from 0 to 1, or from "0%" to "100%", not {value!r}')
    return share


def parse_rate(value: Any) -> Any:
    """Turn "30/min" or "30 per minute" into 0.5, "100/10s" into 10, and "2k/s" into 2000."""
    if not isinstance(value, str):
        return _not_boolean(value)
    text = _typed(value)
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    match = _RATE.fullmatch(text)
    if not match or not (seconds := float(match["length"] or 1) * _SECONDS_IN_WORD[match["unit"]]):
        raise ValueError(f'must be a number a second or a rate such as "2/s", "20/min", "30/h" or "1/d", not {value!r}')
    return float(match["count"]) * (1000 if match["thousands"] else 1) / seconds


def period_of_rate(text: str) -> str:
    """ "min" of "20/min" or "20 per min". Empty if the text is no rate."""
    return "".join(_PER.split(text, maxsplit=1)[1:]).strip()


def parse_quantity(value: Any) -> Any:
    """A number, a time, a rate or a percentage, whichever it is written as."""
    text = str(value).strip()
    return parse_share(value) if text.endswith("%") else parse_rate(value) if _PER.search(text) else parse_time(value)


def _key_text(value: Any) -> Any:
    """7, 7.0 and "7" are one key."""
    if isinstance(_not_boolean(value), int | float):
        if not math.isfinite(value):
            raise ValueError("must be text or a finite number")
        return str(int(value)) if value % 1 == 0 else str(value)
    return value


def _at_least_a_tick(seconds: float) -> float:
    if seconds < 1e-6:
        raise ValueError("must be more than 0: at least one microsecond")
    return seconds


def _one_line(text: object) -> object:
    return " ".join(text.splitlines()).strip() if isinstance(text, str) else text


def _printable(name: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        raise ValueError("must not contain line breaks or control characters")
    if not name.strip():
        raise ValueError("must not be empty")
    return name.strip()


def storable(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") and character not in "\t\r\n" for character in text):
        raise ValueError("must not contain control characters")
    return text


def _count_or_unlimited(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "unlimited":
        return "unlimited"
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,10}", value.strip()):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_COUNT or value % 1:
        raise ValueError(f'must be a whole number from 0 to {MAX_COUNT:,}, or "unlimited"')
    return int(value)


def _number_or_text(example: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "examples": [example]}]})


Seconds = Annotated[
    float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(parse_time), Unit("time"), _number_or_text("5m")
]
PositiveSeconds = Annotated[Seconds, AfterValidator(_at_least_a_tick)]
Share = Annotated[float, BeforeValidator(parse_share), Unit("share"), _number_or_text("12%")]
Number = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_not_boolean)]
PositiveNumber = Annotated[float, Field(ge=1e-9, le=1e9), BeforeValidator(_not_boolean)]
Rate = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(parse_rate), Unit("rate"), _number_or_text("20/min")]
PositiveRate = Annotated[
    float, Field(ge=1e-9, le=1e9), BeforeValidator(parse_rate), Unit("rate"), _number_or_text("20/min")
]
Target = Annotated[float, Field(ge=1e-9, le=1e9), BeforeValidator(parse_quantity), _number_or_text("70%")]
Integer = Annotated[int, Field(ge=-MAX_COUNT, le=MAX_COUNT), BeforeValidator(_not_boolean)]
Seed = Annotated[int, Field(ge=0, le=2**63 - 1), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_not_boolean)]
PositiveCount = Annotated[int, Field(ge=1, le=MAX_COUNT), BeforeValidator(_not_boolean)]
MeanCount = Annotated[
    float,
    Field(ge=1e-9, le=MAX_COUNT),
    BeforeValidator(_not_boolean),
    PlainSerializer(lambda count: count if count % 1 else int(count)),
]
CountOrUnlimited = Annotated[int | Literal["unlimited"], BeforeValidator(_count_or_unlimited)]
Name = Annotated[str, Field(max_length=120), AfterValidator(_printable)]
Key = Annotated[Name, BeforeValidator(_key_text), WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}]})]
Text = Annotated[str, Field(max_length=4000), AfterValidator(storable)]
Line = Annotated[Text, BeforeValidator(_one_line)]


def microseconds(seconds: float) -> int:
    return round(seconds * 1_000_000)
