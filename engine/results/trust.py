"""What a verdict on a real system cannot vouch for: where its model missed, and what its data never showed."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from engine.metrics import METRICS
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.retry_waits import retry_waits
from engine.results.result import CellResult
from engine.spec.evidence import Evidence, KnownFaults, Miss
from engine.units import counted, listed, show_metric, show_number

MAX_TOLD = 3
CLEARLY_LONGER = 1.5


@dataclass(frozen=True)
class FaultDoubt:
    """The leader gives a job up sooner than a rival, and nothing shows whether its fault would end in between."""

    job_type: str
    waits: float
    rival: CellResult
    rival_waits: float


def known_faults(resolved: ResolvedScenario) -> list[KnownFaults]:
    """Of a recorded trace that no import has looked at, nothing is known."""
    scenario, trace = resolved.scenario, resolved.trace
    found = list(scenario.evidence.faults) if scenario.evidence else []
    if trace and not scenario.evidence and not isinstance(scenario.trace, tuple):
        found = [KnownFaults(type=name) for name in trace.failing]
    # A fault duration that the import did not write is the user's own word.
    timed = {each.name for each in resolved.job_types if each.fault_duration is not None and each.fail_rate}
    return [each for each in found if each.type in resolved.type_index and (each.last or each.type not in timed)]


def total_wait(setup: ResolvedCell, job_type: str) -> float | None:
    """Of a job that keeps failing, until it is given up. None if it is never retried."""
    first = setup.routes[setup.resolved.type_index[job_type]]
    rules = setup.routes[first.retry_route].rules
    if first.rules.retry.max_attempts == 1 or first.rules.delivery.on.error in ("dead", "drop"):
        return None
    return math.inf if rules.retry.max_attempts == "unlimited" else sum(retry_waits(rules))


def fault_doubt(
    leader: CellResult, rivals: Sequence[CellResult], setups: Mapping[str, ResolvedCell]
) -> FaultDoubt | None:
    for known in known_faults(setups[leader.name].resolved):
        if (own := total_wait(setups[leader.name], known.type)) is None:
            continue
        for rival in rivals:
            if known.type not in setups[rival.name].resolved.type_index:
                continue
            other = total_wait(setups[rival.name], known.type) or 0
            is_too_short = known.shortest is None or own * 1.1 < known.shortest
            is_beyond = known.longest is not None and other > CLEARLY_LONGER * known.longest
            if other > CLEARLY_LONGER * own and (is_too_short or is_beyond):
                return FaultDoubt(known.type, own, rival, other)
    return None


def unproven_retries(setup: ResolvedCell) -> list[str]:
    """The types whose retries all come sooner than any that were recorded."""
    return [
        each.type
        for each in known_faults(setup.resolved)
        if (waits := total_wait(setup, each.type)) is not None
        and (each.shortest is None or waits * 1.1 < each.shortest)
    ]


def beyond_the_record(setup: ResolvedCell) -> Iterator[KnownFaults]:
    """The types whose faults were fitted to shorter waits than these. How many more then end is an extrapolation."""
    for each in known_faults(setup.resolved):
        if each.last and each.longest and (total_wait(setup, each.type) or 0) > CLEARLY_LONGER * each.longest:
            yield each


def show_value(metric: str, value: float) -> str:
    return show_metric(METRICS[metric], value) if metric in METRICS else show_number(value)


def describe_misses(misses: Iterable[Miss]) -> str:
    """One for each of the first few job types."""
    firsts: dict[str | None, Miss] = {}
    for miss in misses:
        firsts.setdefault(miss.type, miss)
    parts = []
    for miss in list(firsts.values())[:MAX_TOLD]:
        label = METRICS[miss.metric].label if miss.metric in METRICS else miss.metric
        recorded, simulated = (show_value(miss.metric, each) for each in (miss.recorded, miss.simulated))
        parts.append(f"{label}{f' of {miss.type}' * bool(miss.type)} ({recorded} recorded, {simulated} simulated)")
    more = [counted(len(firsts) - MAX_TOLD, "more job type")] * (len(firsts) > MAX_TOLD)
    return listed(parts + more, MAX_TOLD + 1)


def warnings(evidence: Evidence | None) -> Iterator[str]:
    """Sentences that belong with any answer."""
    if evidence and evidence.misses:
        yield f"Do not rely on this: the model of today's set-up missed the real {describe_misses(evidence.misses)}."
    elif evidence and not evidence.checked:
        yield "The model was not checked against the real system: its sources do not show waits or latencies."


def remarks(evidence: Evidence | None) -> Iterator[str]:
    if evidence and evidence.checked and not evidence.misses:
        # Nothing records whether the scenario or the policy has been edited since.
        yield (
            f"As imported, with the settings and workers of that time, the model matched the real system in all "
            f"{evidence.checked:,} figures compared. That check covers no change made since."
        )
    unknowns = evidence.unknowns if evidence else ()
    yield from (f"Not known: {each.what}" for each in unknowns[:MAX_TOLD])
    if len(unknowns) > MAX_TOLD:
        yield f"The scenario's evidence lists {counted(len(unknowns) - MAX_TOLD, 'more unknown')}."
