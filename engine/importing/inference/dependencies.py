"""Incidents as a scenario has them. Job types that were hit alike are taken to call one dependency."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from engine.importing.facts import Basis, Findings
from engine.importing.inference.episodes import OWN_FAULTS, Episode
from engine.importing.inference.rounding import significant
from engine.traces.trace import Trace
from engine.units import counted, listed, show_time

MAX_TIMES = 500
MIN_TIMED = 10
BY_CHANCE = 0.05
# Of their lengths. The ends of a slowdown are less sharp.
SAME_TIME = {"error": 0.95, "hang": 0.9, "slowdown": 0.6}


def _are_alike(one: Episode, other: Episode) -> bool:
    # A share of a few attempts is rough.
    rough = 0 if one.kind == "slowdown" else 1 / math.sqrt(min(one.attempts, other.attempts))
    return (
        one.kind == other.kind
        and one.overlap(other) >= SAME_TIME[one.kind]
        and math.isclose(one.amount, other.amount, rel_tol=0.25, abs_tol=rough)
    )


def _fail_after(episodes: Iterable[Episode]) -> tuple[float, int]:
    """And of how many attempts."""
    refusals = [each for each in episodes if each.kind == "error"]
    attempts = sum(each.attempts for each in refusals)
    return sum(each.fail_after * each.attempts for each in refusals) / max(attempts, 1), attempts


class _Dependency:
    """It has the incidents of its first type. Each is a list of the types' shares in it."""

    def __init__(self, own: list[Episode], trace: Trace) -> None:
        self.types, self.incidents, self._trace = [own[0].type], [[each] for each in own], trace
        self._fail_after = _fail_after(own)[0]

    def take(self, own: list[Episode]) -> bool:
        """A rare type need not have met every incident."""
        seconds, attempts = _fail_after(own)
        if attempts >= MIN_TIMED and not math.isclose(seconds, self._fail_after, rel_tol=0.5, abs_tol=0.02):
            return False
        met: dict[int, Episode] = {}
        for each in own:
            alike = (n for n, parts in enumerate(self.incidents) if n not in met and _are_alike(each, parts[0]))
            if (place := next(alike, None)) is None:
                return False
            met[place] = each
        if any(self._spared(own[0].type, parts[0]) for n, parts in enumerate(self.incidents) if n not in met):
            return False
        self.types.append(own[0].type)
        for place, each in met.items():
            self.incidents[place].append(each)
        return True

    def _spared(self, kind: int, incident: Episode) -> bool:
        rows = slice(*self._trace.at_us.searchsorted([incident.from_us, incident.to_us]))
        unharmed = np.count_nonzero((self._trace.type[rows] == kind) & (self._trace.failures[rows] == 0))
        return bool(unharmed and (incident.kind == "slowdown" or (1 - incident.amount) ** unharmed < BY_CHANCE))


def incidents_among(found: Findings, episodes: Sequence[Episode], names: Sequence[str]) -> list[Episode]:
    """Those that become incidents. It tells what is not known of them, and of the others."""

    def tell(chosen: Iterable[Episode], what: str, remedy: str = "") -> None:
        if own := sorted(chosen, key=lambda each: -each.attempts):
            types = listed(list(dict.fromkeys(names[each.type] for each in own)))
            found.lacks(what.format(types=types, at=show_time(own[0].from_us / 1e6)), remedy)

    tell(
        (each for each in episodes if each.kind == OWN_FAULTS),
        "Why many jobs of {types} failed from {at}. The same jobs went on failing while others succeeded, so it was no "
        "outage of them all. They count as the jobs' own faults, spread over the whole time.",
        "If those jobs have a tenant or a host in common, give its column as --type.",
    )
    largest = sorted((each for each in episodes if each.kind != OWN_FAULTS), key=lambda each: -each.attempts)
    times = set(list(dict.fromkeys(each.from_us for each in largest))[:MAX_TIMES])
    tell(
        (each for each in largest if each.from_us not in times),
        f"The smaller incidents of {{types}}: only the {MAX_TIMES} largest are kept.",
    )
    kept = [each for each in largest if each.from_us in times]
    survived = {each.from_us for each in kept if each.has_survivors}
    tell(
        (each for each in kept if each.from_us not in survived and not each.is_cut_off),
        "Whether the jobs of {types} that failed from {at} could have succeeded later, since none did. An outage "
        "stands in, but a burst of poison jobs looks the same.",
    )
    tell(
        (each for each in kept if each.kind == "hang"),
        "How long the attempts of {types} that timed out from {at} would have run. They are taken to hang until the "
        "outage ends.",
    )
    return kept


def add_incidents(
    found: Findings, episodes: Sequence[Episode], trace: Trace, names: Sequence[str]
) -> list[dict[str, Any]]:
    """Gives the incidents, for the trace to name as those that it was recorded in."""
    of_type: defaultdict[int, list[Episode]] = defaultdict(list)
    for each in sorted(episodes, key=lambda each: each.from_us):
        of_type[each.type].append(each)
    dependencies: list[_Dependency] = []
    for own in sorted(of_type.values(), key=lambda own: (-len(own), own[0].type)):
        if not any(each.take(own) for each in dependencies):
            dependencies.append(_Dependency(own, trace))
    incidents = [incident for each in dependencies for incident in _add_dependency(found, each, names)]
    return sorted(incidents, key=lambda each: each["at"])


def _add_dependency(found: Findings, dependency: _Dependency, names: Sequence[str]) -> list[dict[str, Any]]:
    types = [names[kind] for kind in dependency.types]
    name = f"dependency of {types[0]}"[:112] + f" +{len(types) - 1}" * (len(types) > 1)
    source = f"the incidents that hit {listed(types)}"
    found.add(("dependencies", name, "name"), name, source, Basis.INFERRED)
    for each in types:
        found.add(("job_types", each, "dependency"), name, source, Basis.INFERRED)
    seconds, refused = _fail_after(each for parts in dependency.incidents for each in parts)
    if refused:
        found.add(("dependencies", name, "fail_after"), significant(seconds), "the failed attempts", Basis.INFERRED)
    incidents = []
    for parts in dependency.incidents:
        attempts, is_slow = sum(each.attempts for each in parts), parts[0].kind == "slowdown"
        # Rounded outwards, so that no attempt falls out of it.
        at_ms, end_ms = min(each.from_us for each in parts) // 1000, -(-max(each.to_us for each in parts) // 1000)
        amount = significant(fmean((each.amount for each in parts), [each.attempts for each in parts]))
        incident: dict[str, Any] = {"kind": "slowdown" if is_slow else "outage", "dependency": name}
        incident |= {"at": at_ms / 1000, "duration": (end_ms - at_ms) / 1000}
        incident |= {"factor": amount} if is_slow else {"share": amount} if amount < 1 else {}
        incident |= {"effect": "hang"} if parts[0].kind == "hang" else {}
        label = f"{incident['kind']} of {types[0]} at {incident['at']} s"
        source = f"{counted(attempts, 'slow attempt' if is_slow else 'failed attempt')} in that time"
        found.add(("incidents", label), incident, source, Basis.INFERRED)
        if all(each.is_cut_off for each in parts):
            found.lacks(
                f"How long the {incident['kind']} of {listed(types)} lasted, since the jobs begin or end in it. The "
                f"{show_time(incident['duration'])} that were seen stand in.",
                "Record for longer.",
            )
        incidents.append(incident)
    return incidents
