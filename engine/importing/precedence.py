"""Which of several sources' facts about one key stands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from engine.importing.facts import Basis, Fact, FactPath
from engine.spec.retry import BACKOFF_KEYS

ROWS = ("job_types", "pools", "autoscale", "dependencies", "incidents")
FROM_JOBS = (Basis.INFERRED, Basis.OBSERVED)
_NAMED_TABLES = ("types", "queues", "weights", "routes")
# Tables that are one value, such as a distribution: half of one source's and half of another's would mean nothing.
_WHOLE = {"duration", "delay", "fault_duration", "units", "profile", "keys", "trace", "jitter", "lease", "evidence"}
# By table: keys that only make sense together, and those of them by which a source shows that it states them all.
_GROUPS = {
    "retry": (BACKOFF_KEYS, {"curve"}),
    "limits": ({"rate", "burst", "window", "window_start"}, {"rate"}),
    "autoscale": ({"signal", "target"}, {"target"}),
    "job_types": ({"rate", "every", "cron"}, {"rate", "every", "cron"}),
}


@dataclass(frozen=True)
class Stated(Fact):
    """A fact about a single key."""

    by: int = -1  # The index of its `Findings`.
    overruled: tuple[Fact, ...] = field(default=(), compare=False)


def _names_in(path: FactPath) -> int:
    """How many parts of a path come before the keys of its row. A job type may well be called "retry"."""
    if path[0] in ROWS:
        return 2
    return 3 if path[0] == "policy" and path[1:2] and path[1] in _NAMED_TABLES else 1


def single_keys(facts: Iterable[Fact], by: int) -> list[Stated]:
    """One source's facts, each about one key, whether it gave whole tables or the parts of a value."""
    found: dict[FactPath, Stated] = {}
    lesser: list[Stated] = []
    for fact in facts:
        for path, value in _leaves(fact.path, fact.value):
            whole = next((n + 1 for n in range(_names_in(path), len(path)) if path[n] in _WHOLE), len(path))
            path, inner = path[:whole], path[whole:]
            earlier = found.get(path)
            if inner:
                beside = earlier.value if earlier and isinstance(earlier.value, dict) else {}
                value = with_value(dict(beside), inner, value)
            stated = Stated(path, value, fact.source, fact.basis, by)
            if earlier and not inner:
                lesser.append(stated)
            else:
                found[path] = stated
    return [*found.values(), *lesser]


def _leaves(path: FactPath, value: Any) -> Iterator[tuple[FactPath, Any]]:
    if not isinstance(value, dict) or _WHOLE.intersection(path[_names_in(path) :]):
        yield path, list(value) if isinstance(value, tuple) else value
    elif not value and path[0] in ROWS and len(path) == 2:
        yield (*path, "name"), path[1]
    else:
        for key, inner in value.items():
            yield from _leaves((*path, key), inner)


def with_value(table: dict[str, Any], path: FactPath, value: Any) -> dict[str, Any]:
    inner = table
    for key in path[:-1]:
        if not isinstance(inner.get(key), dict):
            inner[key] = {}
        inner = inner[key]
    inner[path[-1]] = value
    return table


def _table_of(path: FactPath) -> str:
    return path[0] if path[0] in ROWS or len(path) <= _names_in(path) + 1 else path[-2]


def _subject(path: FactPath) -> FactPath:
    """What a fact competes for: its key, or its group of keys."""
    keys, _ = _GROUPS.get(_table_of(path), ((), ()))
    return (*path[:-1], "") if path[-1] in keys else path


def _states_all(fact: Stated) -> bool:
    return _subject(fact.path) == fact.path or fact.path[-1] in _GROUPS[_table_of(fact.path)][1]


def _best(rivals: Iterable[Stated]) -> Stated:
    return max(rivals, key=lambda fact: fact.basis)  # Of equals, the first.


def overruling(winner: Stated, losers: Iterable[Fact]) -> Stated:
    others = (each for each in losers if each.value != winner.value and each.basis > Basis.ASSUMED)
    return replace(winner, overruled=(*winner.overruled, *others))


def _settled(rivals: list[Stated]) -> list[Stated]:
    standing = rivals
    if complete := [fact for fact in rivals if _states_all(fact)]:
        best, beaten = _best(complete), {fact.by for fact in complete}
        standing = [
            each for each in rivals if each.by == best.by or (each.by not in beaten and each.basis > best.basis)
        ]
    winners = [_best(f for f in standing if f.path == path) for path in dict.fromkeys(f.path for f in standing)]
    return [overruling(winner, (each for each in rivals if each.path == winner.path)) for winner in winners]


def _all_queues(rivals: list[Stated]) -> list[Stated]:
    """Jobs show some of a pool's queues, and not their order, so they only add to what its settings say."""
    told = [fact for fact in rivals if fact.basis not in (*FROM_JOBS, Basis.ASSUMED)]
    if not told:
        return _settled(rivals)
    (winner,) = _settled(told)
    seen = [queue for fact in rivals if fact.basis == Basis.OBSERVED for queue in fact.value]
    if more := [queue for queue in dict.fromkeys(seen) if queue not in winner.value]:
        source = f"{winner.source}, and the jobs that it ran"
        return [overruling(replace(winner, value=[*winner.value, *more], source=source), [winner])]
    return [winner]


def settle(facts: Iterable[Stated]) -> dict[FactPath, Stated]:
    """The fact that stands for each key."""
    contests: dict[FactPath, list[Stated]] = defaultdict(list)
    for fact in facts:
        contests[_subject(fact.path)].append(fact)
    return {
        winner.path: winner
        for subject, rivals in contests.items()
        for winner in (_all_queues if (subject[0], *subject[2:]) == ("pools", "queues") else _settled)(rivals)
    }


def drop_weaker_overrides(facts: dict[FactPath, Stated], queue_of: dict[str, str]) -> None:
    """In the file a type's key beats its queue's and the policy's, so it must go if their source is the better."""
    complete = {_subject(path): fact for path, fact in facts.items() if _states_all(fact)}
    for path, fact in list(facts.items()):
        if path[:2] not in (("policy", "types"), ("policy", "queues")):
            continue
        layers: list[FactPath] = [("policy", "queues", queue_of.get(path[2], ""))] if path[1] == "types" else []
        for layer in (*layers, ("policy",)):
            same = (*layer, *path[3:])
            wider = complete.get(_subject(same))
            if wider and wider.by != fact.by and wider.basis > fact.basis and wider.path in facts:
                del facts[path]
                if same in facts:
                    facts[same] = overruling(facts[same], [fact])
                break
