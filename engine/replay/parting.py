"""Where two runs part for good: not at their first different event, but where the gap in their results opens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.kernel.codes import NEVER
from engine.replay.course import LEVELS
from engine.replay.gaps import Gap
from engine.replay.run import Data

# The running total that explains a metric. The backlog explains the others, such as latencies and waits.
_MEASURES = {
    **dict.fromkeys(("dead", "dropped"), "lost"),
    **dict.fromkeys(("worker_seconds", "cost", "workers_max", "scalings", "utilization"), "workers"),
    **dict.fromkeys(("retries", "attempts", "wasted_seconds"), "retries"),
    **dict.fromkeys(("batches", "batch_size_mean"), "batches"),
    **{name: name for name in ("duplicates", "out_of_order", "on_time", "timeouts")},
}
_LOSSES = ("lost", "done", "workflows_lost")
_LAST_RESORTS = ("backlog", "lost", "duplicates", "retries")
_SIGNS = {"lost": ("duplicates", "backlog", "retries"), "on_time": ("backlog",), "out_of_order": ("backlog",)}
# As in a verdict, a harm to fewer of the jobs than this does not come before the objective.
TOLERATED_SHARE_OF_JOBS = 0.001
# A gap that opens within this share of the way to half its size has been opening all along.
START_SHARE = 0.02
CLOSE_ENOUGH_US = 1000
PILE_UP_FACTOR, FEW_JOBS = 10, 3

Phase = Literal["begins", "lasts", "ends"]
# Gives both runs' courses from one time to another, or None to make do without.
LookCloser = Callable[[int, int], list[Data] | None]


@dataclass(frozen=True)
class Parting:
    time_us: int
    measure: str  # The running total that best explains the results.
    first_sign: str  # The one that parts at this time: the same, or one that leads to it.
    run: int  # Which of the two has more of `first_sign`.
    figures: tuple[float, float]  # That run's `measure` and the other's: at the end, or for a level at the widest gap.
    incident: Data | None
    phase: Phase  # Of the incident.


def parting(
    outlines: list[Data], look_closer: LookCloser, objective: str = "latency_mean", missed: Sequence[str] = ()
) -> Parting | None:
    """Of two outlines with courses. `missed` are the metrics of the requirements that only one of the cells meets."""
    gap = _telling_gap(outlines, objective, missed)
    if gap is None:
        return None
    sign = _first_sign(outlines, gap)
    time_us, incident, phase = _moment(outlines, sign, look_closer)
    mine, theirs = gap.totals[[sign.higher, 1 - sign.higher], -1].tolist()
    figures = gap.at_widest() if gap.is_level else (mine, theirs)
    return Parting(time_us, gap.measure, sign.measure, sign.higher, figures, incident, phase)


def pile_up(outlines: list[Data]) -> int | None:
    """When both backlogs begin to climb far above the usual, if they do. That is when the order of jobs matters."""
    gap = _gap(outlines, "backlog")
    backlog = gap.levels.min(axis=0)
    usual, peak = max(np.quantile(backlog, 0.25), FEW_JOBS), int(backlog.argmax())
    if backlog[peak] < PILE_UP_FACTOR * usual:
        return None
    calm = np.flatnonzero(backlog[:peak] <= 2 * usual)
    return int(gap.times_us[calm[-1]]) if len(calm) else 0


def _gap(outlines: list[Data], measure: str) -> Gap:
    # A run that was stopped has no more to compare, and one straggler's weeks of waiting are no backlog.
    until_us = min((each["end_us"] - 1 for each in outlines if each["stopped"]), default=NEVER)
    if measure in LEVELS:
        until_us = min(until_us, (max if measure == "backlog" else min)(each["busy_us"] for each in outlines))
    return Gap.between([each["course"] for each in outlines], measure, until_us)


def _telling_gap(outlines: list[Data], objective: str, missed: Sequence[str]) -> Gap | None:
    """The first clear one, in the order in which a verdict weighs them."""
    values = [each["course"]["values"] for each in outlines]
    tolerated = TOLERATED_SHARE_OF_JOBS * max(each["jobs"][-1] for each in values)
    unfinished = abs(values[0]["backlog"][-1] - values[1]["backlog"][-1])
    # Jobs that never finish are lost too, but show only as a backlog.
    lost = "backlog" if unfinished > _gap(outlines, "lost").size else "lost"
    sizes = {lost: max(unfinished, _gap(outlines, "lost").size), "duplicates": _gap(outlines, "duplicates").size}
    harms = [name for name, size in sizes.items() if size > tolerated]
    measures = _MEASURES | dict.fromkeys(_LOSSES, lost)
    *required, judged = (measures.get(name, "backlog") for name in (*missed, objective))
    gaps = (_gap(outlines, name) for name in dict.fromkeys([*required, *harms, judged, *_LAST_RESORTS]))
    return next((gap for gap in gaps if gap.is_clear), None)


def _first_sign(outlines: list[Data], gap: Gap) -> Gap:
    """Jobs pile up or retry before they are lost. Of such gaps that have been widening until then, the earliest."""
    worse = 1 - gap.higher if gap.measure == "on_time" else gap.higher

    def leads_to_it(sign: Gap) -> bool:
        if not sign.is_clear or sign.higher != worse:
            return False
        rates = sign.rates[sign.onset : np.searchsorted(sign.times_us, gap.times_us[gap.onset])]
        return bool(len(rates) and (rates > 0 if sign.is_level else rates >= 0).all())

    signs = filter(leads_to_it, (_gap(outlines, name) for name in _SIGNS.get(gap.measure, ())))
    return min(signs, key=lambda sign: sign.times_us[sign.onset], default=gap)


def _moment(outlines: list[Data], gap: Gap, look_closer: LookCloser) -> tuple[int, Data | None, Phase]:
    """The edge of an incident if one is near, and otherwise what a closer look at the stretch finds."""
    times, place = gap.times_us.tolist(), gap.onset
    from_us, to_us = times[place], times[min(gap.knee + 2, len(times) - 1)]
    earliest_us = times[max(place - 1, 0)]
    incidents = sorted((each for outline in outlines for each in outline["incidents"]), key=lambda e: e["from_us"])
    # An incident takes a while to tell: calls must time out, or a breaker open.
    begun = [e for e in incidents if e["from_us"] < to_us and earliest_us <= e["from_us"] + _length(e) // 4]
    ended = [e for e in incidents if _length(e) and e["to_us"] < to_us and earliest_us <= e["to_us"] + _length(e) // 10]
    if begun:
        nearest = min(begun, key=lambda each: abs(each["from_us"] - from_us))
        return nearest["from_us"], nearest, "begins"
    if ended:
        return ended[-1]["to_us"], ended[-1], "ends"
    if gap.is_level and from_us <= START_SHARE * times[gap.half]:
        return 0, None, "begins"
    if to_us - from_us > CLOSE_ENOUGH_US and (courses := look_closer(from_us, to_us)):
        close = Gap.between(courses, gap.measure, NEVER)
        if close.size > 0 and close.higher == gap.higher:
            from_us = int(close.times_us[close.onset])
    return from_us, next((e for e in reversed(incidents) if e["from_us"] <= from_us < e["to_us"]), None), "lasts"


def _length(incident: Data) -> int:
    return int(incident["to_us"] - incident["from_us"])
