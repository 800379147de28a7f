"""Outages and slowdowns: the times in which one type's attempts fail, or run long, far more often than usual."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.importing.inference.clusters import Cluster, clusters_in, covered, excess, usual_rate
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import Mask, OwnAttempts, Places, Times

MIN_FACTOR = 1.5
MIN_SLOW_JOBS = 10
MAX_SLOW_SHARE = 0.45
MAX_CORRELATION = 0.2
# For a type that had too few jobs to show an incident by itself, at a time when another type shows one.
EVIDENCE_AT_A_KNOWN_TIME = 5
MAX_KNOWN_TIMES = 100


@dataclass(frozen=True)
class Episode:
    """One type's share in an incident."""

    type: int
    kind: str  # "error" or "hang" for an outage, or "slowdown".
    from_us: int
    to_us: int
    amount: float  # The share of attempts that it hits, or its factor.
    attempts: int
    fail_after: float = 0
    is_cut_off: bool = False  # It was going on when the type's attempts began or ended.

    def overlap(self, other: "Episode") -> float:
        common = min(self.to_us, other.to_us) - max(self.from_us, other.from_us)
        return common / (max(self.to_us, other.to_us) - min(self.from_us, other.from_us))


def episodes_in(attempts: OwnAttempts) -> list[Episode]:
    types = [_Type(attempts, kind, places) for kind, (places, _) in enumerate(attempts.by_start)]
    types = [each for each in types if len(each.places)]
    outages = [episode for each in types for episode in each.outages()]
    for known in sorted(outages, key=lambda each: -each.attempts)[:MAX_KNOWN_TIMES]:
        hit = {each.type for each in outages if each.overlap(known) > 0}
        outages += [found for each in types if each.kind not in hit and (found := each.outage_like(known))]
    return outages + [episode for each in types for episode in each.slowdowns()]


class _Type:
    """One type's attempts that have a start, in order of it."""

    def __init__(self, attempts: OwnAttempts, kind: int, places: Places) -> None:
        self.kind, self.places = kind, places[attempts.start_us[places] != UNKNOWN]
        self._attempts, self._times_us = attempts, attempts.start_us[self.places]
        self._failed, self._outcome = attempts.failed[self.places], attempts.outcome[self.places]
        self._seconds = attempts.duration_us[self.places] / 1e6
        # A job that fails again and again is no outage, so only first attempts are evidence.
        self._firsts = np.flatnonzero(attempts.retry[self.places] == 0)

    @cached_property
    def _clusters(self) -> list[Cluster]:
        return clusters_in(self._failed[self._firsts])

    @cached_property
    def _usual(self) -> float:
        return usual_rate(self._failed[self._firsts], self._clusters)

    def outages(self) -> Iterator[Episode]:
        for each in self._clusters:
            first, last = int(self._firsts[each.first]), int(self._firsts[each.end - 1])
            if self._is_one_batch(self._firsts[each.first : each.end]):
                continue
            # Retries tell more closely when it began and ended.
            before = self._firsts[each.first - 1] if each.first else -1
            after = self._firsts[each.end] if each.end < len(self._firsts) else len(self.places)
            reach_us = max(self._times_us[last] - self._times_us[first], 1)
            while first - 1 > before and self._failed[first - 1] and self._gap_us(first - 1) <= reach_us:
                first -= 1
            while last + 1 < after and self._failed[last + 1] and self._gap_us(last) <= reach_us:
                last += 1
            yield self._outage(first, last + 1, *_bounds_us(self._times_us, first, last + 1))

    def _gap_us(self, place: int) -> int:
        return int(self._times_us[place + 1] - self._times_us[place])

    def _is_one_batch(self, members: Places) -> bool:
        """Jobs that were sent together may be alike by nature, and would be so whenever they ran."""
        arrivals_us, starts_us = (
            self._attempts.trace.at_us[self._attempts.job[self.places[members]]],
            self._times_us[members],
        )
        return bool(np.ptp(arrivals_us) <= np.ptp(starts_us) / 10) and not self._goes_on(members, arrivals_us)

    def _goes_on(self, members: Places, arrivals_us: Times) -> bool:
        """Whether the batch also had many jobs that ran before or after these."""
        own_us = self._attempts.trace.at_us[self._attempts.job[self.places[self._firsts]]]
        slack_us = np.ptp(arrivals_us)
        batch = np.count_nonzero((arrivals_us.min() - slack_us <= own_us) & (own_us <= arrivals_us.max() + slack_us))
        return bool(batch > 1.5 * len(members) and np.ptp(self._times_us[members]) > 0)

    def outage_like(self, known: Episode) -> Episode | None:
        first, end = self._times_us.searchsorted([known.from_us, known.to_us]).tolist()
        inside = (first <= self._firsts) & (self._firsts < end)
        hits = self._failed[self._firsts]
        usual = (np.count_nonzero(hits[~inside]) + 0.5) / (np.count_nonzero(~inside) + 1)
        if excess(hits[inside], usual) < EVIDENCE_AT_A_KNOWN_TIME:
            return None
        return replace(self._outage(first, end, known.from_us, known.to_us), is_cut_off=known.is_cut_off)

    def _outage(self, first: int, end: int, from_us: int, to_us: int) -> Episode:
        failed, seconds = self._failed[first:end], self._seconds[first:end]
        share = (failed.mean() - self._usual) / (1 - self._usual)
        hangs = np.count_nonzero(self._outcome[first:end] == Outcome.TIMEOUT) > np.count_nonzero(failed) / 2
        timed = seconds[failed & (seconds >= 0)]
        return Episode(
            self.kind,
            "hang" if hangs else "error",
            from_us,
            to_us,
            1 if share > 0.97 else float(max(share, 0.01)),
            int(np.count_nonzero(failed)),
            float(timed.mean()) if len(timed) and not hangs else 0,
            first == 0 or end == len(self.places),
        )

    def slowdowns(self) -> Iterator[Episode]:
        members = np.flatnonzero((self._outcome == Outcome.DONE) & (self._seconds > 0))
        seconds, found = self._seconds[members], list[Cluster]()
        if len(members) < 3 * MIN_SLOW_JOBS:
            return
        for share in (0.5, 0.75):
            usual = seconds[~covered(len(seconds), found)]
            is_slow = seconds > max(np.quantile(usual, share), 1.25 * np.median(usual))
            if not (found := clusters_in(is_slow)):
                return
        inside = covered(len(seconds), found)
        # Where run times drift or come in runs all the time, there is no usual pace to depart from.
        if inside.mean() > MAX_SLOW_SHARE or _correlation(is_slow[~inside]) > MAX_CORRELATION:
            return
        usual_log = np.log(seconds[~inside]).mean()
        for each in found:
            factor, jobs = math.exp(np.log(seconds[each.first : each.end]).mean() - usual_log), each.end - each.first
            if (
                factor >= MIN_FACTOR
                and jobs >= MIN_SLOW_JOBS
                and not self._is_one_batch(members[each.first : each.end])
            ):
                bounds_us = _bounds_us(self._times_us[members], each.first, each.end)
                yield Episode(self.kind, "slowdown", *bounds_us, factor, jobs, 0, each.end == len(members))


def _bounds_us(times_us: Times, first: int, end: int) -> tuple[int, int]:
    """Halfway to the attempts on either side, but not far into a lull."""
    low, high = int(times_us[first]), int(times_us[end - 1])
    most = max(5 * (high - low) // (end - first), 1)
    before, after = low - times_us[max(first - 1, 0)], times_us[min(end, len(times_us) - 1)] - high
    return low - int(min(before // 2, most)), high + int(max(min(after // 2, most) if end < len(times_us) else most, 1))


def _correlation(hits: Mask) -> float:
    """Of each with the next, less what chance explains."""
    centred = hits - hits.mean()
    variance = float(centred @ centred)
    return float(centred[1:] @ centred[:-1]) / variance - 2 / math.sqrt(len(hits)) if variance else 0
