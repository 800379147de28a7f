"""Chooses the kind of fit that is furthest from a replay and still queues like one, and says why."""

from dataclasses import dataclass

import numpy as np

from engine.fitting.arrival_fit import MIN_JOBS_FOR_A_SHAPE, Data
from engine.fitting.fit_check import FIGURES, TOLERANCE, FitCheck, Gap
from engine.traces.stretches import Cutter
from engine.traces.trace import Trace
from engine.units import counted, show_share, show_time

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
LENGTHS = (
    *(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
    *(_MINUTE * count for count in (1, 3, 10, 30)),
    *(_HOUR * count for count in (1, 3, 8)),
    *(_DAY * count for count in (1, 3, 7, 21, 60, 180, 365, 1000, 3000, 10_000)),
)
MIN_JOBS_IN_A_STRETCH = 10
FEW_STRETCHES = 5
CLEARLY_CLOSER = 1.1


@dataclass(frozen=True)
class Choice:
    scenario: Data  # The closest parametric one.
    resample: float | None
    gap: Gap | None  # Of the chosen kind. None if it could not be checked.
    notes: list[str]


def choose(trace: Trace, scenarios: list[Data]) -> Choice:
    """The trace must begin at time 0, and be in order of arrival."""
    check = FitCheck(trace)
    if len(trace) < MIN_JOBS_FOR_A_SHAPE or not check.is_possible:
        reason = (
            "is too short" if len(trace) < MIN_JOBS_FOR_A_SHAPE else "has jobs that take no time or come all at once"
        )
        note = f"The fit is of rates and distributions. Its waits are unchecked, as the trace {reason}."
        return Choice(scenarios[0], None, None, [f"{note} Replay the trace to size a pool."])
    scenario, gap = scenarios[0], check.of_parametric(scenarios[0])
    for other in scenarios[1:]:
        found = check.of_parametric(other)
        if (not found.is_alike, found.size * CLEARLY_CLOSER) < (not gap.is_alike, gap.size):
            scenario, gap = other, found
    part = "" if len(check.window) == len(trace) else f" on the first {len(check.window):,} jobs"
    if gap.is_alike and check.window_is_typical():
        return Choice(scenario, None, gap, [f"The fit is of rates and distributions. {_passed(gap, part)}"])
    reason = "the trace's changes over time are lost" if gap.is_alike else _compared(gap)
    length, gap = _shortest_length(check)
    notes = [f"The fit resamples the trace, because with rates and distributions {reason}. {_stretches(trace, length)}"]
    notes.append(_passed(gap, part) if gap.is_alike else f"It misses too: {_compared(gap)}. Replay the trace instead.")
    return Choice(scenario, length, gap, notes)


def _shortest_length(check: FitCheck) -> tuple[float, Gap]:
    """The last that is tried leaves the jobs in their order, so it is a replay."""
    window = check.window
    cutter, shortest = Cutter(window.at_us, window.duration_us), MIN_JOBS_IN_A_STRETCH * check.span / len(window)
    tried = np.empty(0, np.int64)
    for length in [each for each in LENGTHS if each >= shortest] or LENGTHS[-1:]:
        if not np.array_equal(cuts := cutter.cuts_us(round(length * 1e6)), tried):
            tried, gap = cuts, check.of_resampled(length, len(cuts) - 1)
            if gap.is_alike:
                break
    return length, gap


def _compared(gap: Gap) -> str:
    pool, size = gap.pool, gap.size
    amount = f"{size:,.{0 if size >= 10 else 1}f} times" if size >= 2 else f"{abs(gap.ratio - 1):.0%}"
    traffic = f" by {pool.traffic:g} times the traffic" if pool.traffic != 1 else ""
    unsure = ", and varies widely from run to run" if size <= TOLERANCE else ""
    return (
        f"the {FIGURES[gap.figure]} is {amount} too {'short' if gap.ratio < 1 else 'long'} with "
        f"{counted(pool.slots, 'slot')} kept {show_share(pool.load)} busy{traffic}{unsure}"
    )


def _passed(gap: Gap, part: str) -> str:
    within = max(gap.size - 1, 0.01)
    return (
        f"Checked{part} at 70% and 90% load on one plain queue, its mean and p95 waits are within {within:.0%} of a "
        "replay's. With your own pools, limits and incidents they may differ more."
    )


def _stretches(trace: Trace, length: float) -> str:
    cuts = Cutter(trace.at_us, trace.duration_us).cuts_us(round(length * 1e6))
    jobs = np.diff(np.searchsorted(trace.at_us, cuts))
    # The last stretch stays last, so it takes three to make another order.
    if len(jobs) < 3:
        return "No reordering of it keeps the waits, so this is a plain replay."
    text = f"Each run plays its {len(jobs):,} stretches, of about {show_time(length)} or more, in a new order."
    if len(jobs) <= FEW_STRETCHES:
        return f"{text} With so few, it is close to a replay."
    if (share := jobs.max() / len(trace)) > 0.5:
        return f"{text} One of them has {share:.0%} of the jobs, so it is close to a replay."
    return text
