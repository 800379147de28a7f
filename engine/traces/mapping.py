"""Which of a file's columns stands for what."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from engine.spec.errors import spec_error, unknown
from engine.spec.trace import TraceMapping
from engine.traces.formats import ERRORS, FAILED_AT, FORMATS, QUEUES, USUAL, Format

TIME_ROLES = ("arrival", "start", "end")
CHOSEN_ROLES = (
    *TIME_ROLES, "duration", "status", "type", "attempts", "retries", "queue", "worker", "key", "id", "parent", "count"
)  # fmt: skip
COUNTS_OF_ATTEMPTS = ("attempts", "retries", "failures", "errors", "ended")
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
_NUMBER_OF = re.compile(r"^(?:(?:no|nr|num|number|count)of|num|total|n)(?=attempts|tries|retries|failures|jobs)")
_WHETHER = re.compile(r"^(?:is|was|has|had|did)(?=fail|error|succe|ok|passed)")
_CLOCK = r"^\s*\d\d?:\d\d"
_DAY = r"^\s*(\d{8}|\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{1,4})([ T]00:00(:00(\.0+)?)?)?\s*$"
_CLASS = r"^[A-Z][a-z]+((\.|::)?[A-Z][A-Za-z]*)+$"
_USUAL = {role: names.split() for role, names in USUAL.items()}
_ANY_USUAL = {name for names in _USUAL.values() for name in names}


def words_of(column: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", column))
    return re.findall(r"[^\W_]+", spaced.casefold())


def unit_in(column: str) -> str | None:
    """The unit that ends a name such as "duration_ms" or "Run time (seconds)"."""
    words = [word for word in words_of(column) if word not in _FILLERS] or [""]
    return UNIT_OF_WORD.get(words[-1])


def key_of(column: str) -> str:
    """A name without its case, punctuation and unit."""
    words = words_of(column)
    while len(words) > 1 and (words[-1] in UNIT_OF_WORD or words[-1] in _FILLERS):
        words.pop()
    return "".join(words)


def status_key(column: str) -> str:
    """As `key_of`, and without the words that make a question or a count of it: "Is failed", "No. of retries"."""
    return _NUMBER_OF.sub("", _WHETHER.sub("", key_of(column)))


def is_usual(column: str) -> bool:
    return status_key(column) in _ANY_USUAL or _TIME_ENDING.sub("", key_of(column)) in _ANY_USUAL


@dataclass(frozen=True)
class Columns:
    format: Format | None
    by_role: dict[str, list[str]]  # A time of day whose date stands apart has that under "arrival_day" and so on.
    chosen: frozenset[str] = frozenset()  # The roles in which the user departed from the usual names.


def recognise(names: Sequence[str]) -> Format | None:
    keys = set(map(key_of, names))
    return next((each for each in FORMATS if keys.issuperset(map(key_of, each.marks.split()))), None)


def map_columns(
    names: Sequence[str], sample: pl.DataFrame, format: Format | None, mapping: TraceMapping, is_complete: bool
) -> Columns:
    """Unless `is_complete`, `names` come from a sample of the records, and others may hold more."""

    def usual_among(free: Sequence[str]) -> dict[str, list[str]]:
        found = (
            _of_format(names, format, is_complete) if format else _with_days(_plausible(_usual(free), sample), sample)
        )
        return {role: each for role, each in found.items() if each}

    automatic, agreed, chosen = usual_among(names), dict[str, list[str]](), dict[str, list[str]]()
    for role in CHOSEN_ROLES:
        if (name := getattr(mapping, role)) == NOT_READ and name not in names:
            chosen[role] = []
        elif name:
            asked = _asked(role, name, names, is_complete)
            if (same := _same_in(automatic, role, asked)) is None:
                chosen |= asked
            else:
                agreed |= same
    if not chosen:
        return Columns(format, _in_order(automatic))
    taken = {name for role, each in chosen.items() for name in each if role != "queue"}
    taken -= {*automatic.get("queue", ())} if "type" in chosen else set()
    overruled = {
        *(f"{role}_day" for role in chosen),
        *(COUNTS_OF_ATTEMPTS if chosen.keys() & COUNTS_OF_ATTEMPTS else ()),
        *(("id",) if chosen.get("attempts") == [] and not format and "parent" not in automatic | chosen else ()),
        *(("failed_at",) if "status" in chosen else ()),
        *(("call",) if "type" in chosen else ()),
        *(("ready", "delay") if "arrival" in chosen else ()),
        *(
            ("duration",)
            if all((agreed | chosen).get(r) for r in TIME_ROLES[1:]) and chosen.keys() & TIME_ROLES[1:]
            else ()
        ),
    }
    usual = usual_among([name for name in names if name not in taken])
    found = {role: each for role, each in usual.items() if role not in overruled} | agreed | chosen
    return Columns(format, _in_order(_with_days(found, sample)), frozenset(chosen))


def _in_order(found: dict[str, list[str]]) -> dict[str, list[str]]:
    return {role: found[role] for role in (*CHOSEN_ROLES, *found) if found.get(role)}


def _asked(role: str, name: str, names: Sequence[str], is_complete: bool) -> dict[str, list[str]]:
    if role in TIME_ROLES and name not in names and name.count("+") == 1:
        day, clock = (_named(role, part.strip(), names, is_complete) for part in name.split("+"))
        return {role: [clock], f"{role}_day": [day]}
    name = _named(role, name, names, is_complete)
    if role == "attempts" and re.search("fail|error", key_of(name)):
        return {"failures": [name]}
    return {"retries" if role == "attempts" and re.search("^(?!.*attempt).*retr", key_of(name)) else role: [name]}


def _same_in(automatic: dict[str, list[str]], role: str, asked: dict[str, list[str]]) -> dict[str, list[str]] | None:
    """What was found unasked, if the user asks for nothing else. To name one of several statuses drops the rest."""
    kin = COUNTS_OF_ATTEMPTS if role == "attempts" else (role, f"{role}_day")
    found = {each: automatic[each] for each in kin if each in automatic}
    firsts = {names[0] for names in found.values() if role != "status" or len(names) == 1}
    return found if firsts.issuperset(names[0] for names in asked.values()) else None


def _named(role: str, name: str, names: Sequence[str], is_complete: bool) -> str:
    if name in names:
        return name
    if name.isdecimal() and is_complete and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    alike = [each for each in names if words_of(each) == words_of(name)]
    alike = alike or [each for each in names if key_of(each) == key_of(name)]
    if len(alike) != 1 and is_complete:
        raise spec_error((role,), unknown("column", name, names))
    return alike[0] if len(alike) == 1 else name


def _holds(sample: pl.DataFrame, name: str, pattern: str) -> bool:
    return name in sample.columns and 2 * sample[name].str.contains(pattern).sum() > sample[name].count()


def _plausible(found: dict[str, list[str]], sample: pl.DataFrame) -> dict[str, list[str]]:
    """Without the columns that have a usual name and mean something else."""
    if "worker" in found and _holds(sample, found["worker"][0], _CLASS):
        del found["worker"]
    name = found.get("type", [""])[0]
    if key_of(name) in ("job", "task") and _holds(sample, name, r"^\s*\d+\s*$") and sample[name].is_unique().all():
        found.setdefault("id", found.pop("type"))
    if found.keys() & {"id", "start", "end", "duration"}:  # A row is one job, so it counts something else.
        found.pop("count", None)
    return found


def _with_days(found: dict[str, list[str]], sample: pl.DataFrame) -> dict[str, list[str]]:
    """A spreadsheet often parts a date from its time of day, as "Queued date" and "Queued time"."""

    def stem(name: str) -> str:
        return _TIME_ENDING.sub("", re.sub("date|time|day", "", key_of(name)))

    clocks = [name for name in sample.columns if _holds(sample, name, _CLOCK)]
    days = [name for name in sample.columns if _holds(sample, name, _DAY)] if clocks else []
    is_dated = False
    for role in TIME_ROLES:
        if len(found.get(role, ())) != 1 or f"{role}_day" in found:
            is_dated |= f"{role}_day" in found
            continue
        (name,) = found[role]
        pairs = [(day, clock) for day in days for clock in clocks if name in (day, clock) and stem(day) == stem(clock)]
        if not pairs and not is_dated and name in clocks:
            plain = [day for day in days if not stem(day) or len(days) == 1]
            pairs = [(plain[0], name)] if plain else []
        if pairs:
            is_dated = True
            found |= {f"{role}_day": [pairs[0][0]], role: [pairs[0][1]]}
    if found.get("arrival") and found["arrival"] == found.get("start_day"):
        del found["arrival"]
    return found


def _of_format(names: Sequence[str], format: Format, is_complete: bool) -> dict[str, list[str]]:
    spelled = {key_of(name): name for name in reversed(names)}
    return {
        role: [spelled.get(key_of(name), name) for name in fields.split() if key_of(name) in spelled or not is_complete]
        for role, fields in format.fields.items()
    }


def _usual(names: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    # "job.id" is a field inside another, and "No. of retries" is not.
    keys = {name: status_key(re.split(r"\.(?=\w)", name)[-1]) or key_of(name) for name in names}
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
            # The queue also stands in for the type.
            keys = {name: key for name, key in keys.items() if name not in found[role] or key in QUEUES.split()}
    return found
