"""Which of a file's columns stands for what."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from engine.spec.errors import spec_error, unknown
from engine.spec.trace import TraceMapping
from engine.traces.formats import ERRORS, FAILED_AT, FORMATS, USUAL, Format

CHOSEN_ROLES = ("arrival", "start", "end", "duration", "status", "type", "attempts")
TIME_ROLES = ("arrival", "start", "end")
NOT_READ = "none"
_UNIT_WORDS = {
    "ns": "ns nanos nanosecond nanoseconds",
    "us": "us μs usec micros microsecond microseconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
}
UNIT_OF_WORD = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
_FILLERS = {"in", "utc", "gmt", "iso", "unix", "epoch"}
_TIME_ENDING = re.compile(r"(?<=...)(at|on|timestamp|datetime|time|date|ts)$")
_USUAL = {role: names.split() for role, names in USUAL.items()}
_ANY_USUAL = {name for names in _USUAL.values() for name in names}


def _words(column: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", column))
    return re.findall(r"[^\W_]+", spaced.casefold())


def unit_in(column: str) -> str | None:
    """The unit that ends a name such as "duration_ms" or "Run time (seconds)"."""
    words = [word for word in _words(column) if word not in _FILLERS] or [""]
    return UNIT_OF_WORD.get(words[-1])


def key_of(column: str) -> str:
    """A name without its case, punctuation and unit."""
    words = _words(column)
    while len(words) > 1 and (words[-1] in UNIT_OF_WORD or words[-1] in _FILLERS):
        words.pop()
    return "".join(words)


def is_usual(column: str) -> bool:
    return key_of(column) in _ANY_USUAL or _TIME_ENDING.sub("", key_of(column)) in _ANY_USUAL


@dataclass(frozen=True)
class Columns:
    format: Format | None
    by_role: dict[str, list[str]]


def recognise(names: Sequence[str]) -> Format | None:
    keys = set(map(key_of, names))
    return next((each for each in FORMATS if keys.issuperset(map(key_of, each.marks.split()))), None)


def map_columns(names: Sequence[str], format: Format | None, mapping: TraceMapping, is_complete: bool) -> Columns:
    """Unless `is_complete`, `names` come from a sample of the records, and others may hold more."""
    chosen = {role: name for role in CHOSEN_ROLES if (name := getattr(mapping, role))}
    found = {
        role: [_named(role, name, names, is_complete)]
        for role, name in chosen.items()
        if name != NOT_READ or name in names
    }
    taken = {name for (name,) in found.values()}
    usual = _of_format(names, format, is_complete) if format else _usual([n for n in names if n not in taken])
    overruled = {
        *chosen,
        *(("retries", "failures", "errors") if "attempts" in chosen else ()),
        *(("id",) if chosen.get("attempts") == NOT_READ and not format else ()),
        *(("failed_at",) if "status" in chosen else ()),
        *(("ready", "delay") if "arrival" in chosen else ()),
        *(("duration",) if {"start", "end"} <= found.keys() else ()),
    }
    found |= {role: each for role, each in usual.items() if each and role not in overruled}
    return Columns(format, {role: found[role] for role in (*CHOSEN_ROLES, *found) if role in found})


def _named(role: str, name: str, names: Sequence[str], is_complete: bool) -> str:
    if name in names:
        return name
    alike = [each for each in names if _words(each) == _words(name)] or [n for n in names if key_of(n) == key_of(name)]
    if len(alike) != 1 and is_complete:
        raise spec_error((role,), unknown("column", name, names))
    return alike[0] if len(alike) == 1 else name


def _of_format(names: Sequence[str], format: Format, is_complete: bool) -> dict[str, list[str]]:
    spelled = {key_of(name): name for name in reversed(names)}
    return {
        role: [spelled.get(key_of(name), name) for name in fields.split() if key_of(name) in spelled or not is_complete]
        for role, fields in format.fields.items()
    }


def _usual(names: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    keys = {name: key_of(name.rpartition(".")[2]) or key_of(name) for name in names}
    errors = {name: key for name in names if (key := key_of(name)) in ERRORS.split()}  # Such as "error.message".
    keys |= errors
    for role in sorted(_USUAL, key=lambda role: role in TIME_ROLES):
        usual = _USUAL[role]
        stems = {name: _TIME_ENDING.sub("", key) if key not in usual else key for name, key in keys.items()}
        ranked = sorted(
            # A field of the record itself goes before one that lies deeper.
            ("." in name, usual.index(key), name)
            for name, key in (stems if role in TIME_ROLES else keys).items()
            if key in usual and not (role == "end" and keys[name] in _USUAL["status"])
        )
        if ranked:
            # A job's end often has a column for each outcome, and one status may say only that it is over.
            best = ranked[0][2]
            beside = [
                name for *_, name in ranked if name in errors or name.rpartition(".")[0] == best.rpartition(".")[0]
            ]
            found[role] = {"end": [name for *_, name in ranked], "status": beside}.get(role, [best])
            if role == "end":
                found["failed_at"] = [name for name in found[role] if stems[name] in FAILED_AT.split()]
            keys = {name: key for name, key in keys.items() if name not in found[role]}
    if "arrival" in found and key_of(found["arrival"][0]) in ("time", "date"):
        # A spreadsheet often parts the two.
        both = [next((name for name in names if key_of(name) == key), "") for key in ("date", "time")]
        if all(both):
            found |= {"day": both[:1], "arrival": both[1:]}
    return found
