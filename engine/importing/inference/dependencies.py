"""Incidents as a scenario has them. Job types that were hit alike are taken to call one dependency."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from engine.importing.facts import Basis, Findings
from engine.importing.inference.episodes import OWN_FAULTS, Episode
from engine.importing.inference.rounding import significant
from engine.units import counted, listed, show_time

MAX_TIMES = 500
# Of their lengths. The ends of a slowdown are less sharp.
SAME_TIME = {"error": 0.95, "hang": 0.9, "slowdown": 0.6}


def _are_alike(own: Sequence[Episode], others: Sequence[Episode]) -> bool:
    return len(own) == len(others) and all(
        one.kind == other.kind
        and one.overlap(other) >= SAME_TIME[one.kind]
        and math.isclose(one.amount, other.amount, rel_tol=0.25)
        and math.isclose(one.fail_after, other.fail_after, rel_tol=0.5, abs_tol=0.02)
        for one, other in zip(own, others, strict=True)
    )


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


def add_incidents(found: Findings, episodes: Sequence[Episode], names: Sequence[str]) -> list[dict[str, Any]]:
    """Gives the incidents, for the trace to name as those that it was recorded in."""
    of_type: defaultdict[int, list[Episode]] = defaultdict(list)
    for each in sorted(episodes, key=lambda each: each.from_us):
        of_type[each.type].append(each)
    groups: list[list[list[Episode]]] = []
    for _, own in sorted(of_type.items()):
        if (group := next((group for group in groups if _are_alike(own, group[0])), None)) is None:
            groups.append(group := [])
        group.append(own)
    incidents = [incident for group in groups for incident in _add_dependency(found, group, names)]
    return sorted(incidents, key=lambda each: each["at"])


def _add_dependency(found: Findings, group: list[list[Episode]], names: Sequence[str]) -> list[dict[str, Any]]:
    types = [names[own[0].type] for own in group]
    name = f"dependency of {types[0]}"[:112] + f" +{len(types) - 1}" * (len(types) > 1)
    source = f"the incidents that hit {listed(types)}"
    found.add(("dependencies", name, "name"), name, source, Basis.INFERRED)
    for each in types:
        found.add(("job_types", each, "dependency"), name, source, Basis.INFERRED)
    if refusals := [each for own in group for each in own if each.kind == "error"]:
        seconds = fmean((each.fail_after for each in refusals), [each.attempts for each in refusals])
        found.add(("dependencies", name, "fail_after"), significant(seconds), "the failed attempts", Basis.INFERRED)
    incidents = []
    for parts in zip(*group, strict=True):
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
