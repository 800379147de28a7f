"""Each traced job's own attempts, whether they were recorded one by one or only counted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN, Outcome
from engine.traces.trace import MAX_US, Trace, grouped

Mask = NDArray[np.bool_]
Times = NDArray[np.int64]
Places = NDArray[np.intp]

MAX_FAILURES_LISTED = 100
TIMEOUT_SLACK = 0.98  # A worker's clock may start a little before the attempt is seen to.


def succeeded(trace: Trace) -> Mask:
    pending = trace.history.pending
    return ~trace.failed if pending is None else ~(trace.failed | pending)


@dataclass(frozen=True, eq=False)
class OwnAttempts:
    """By job and then in order: its failures, and its success if it had one. Interrupted attempts are left out."""

    trace: Trace
    counts: Places  # For each job.
    outcome: NDArray[np.int8]  # UNSEEN where it says nothing about the job.
    duration_us: Times
    start_us: Times  # A first attempt with no recorded start has its job's arrival.
    due_us: Times

    @classmethod
    def of(cls, trace: Trace) -> Self:
        failures = np.minimum(trace.failures, MAX_FAILURES_LISTED).astype(np.intp)
        is_done = succeeded(trace) & (trace.failures <= MAX_FAILURES_LISTED)
        counts = failures + is_done
        ends = np.cumsum(counts)
        firsts, has_any = ends - counts, counts > 0
        outcome = np.full(int(ends[-1]), Outcome.ERROR, np.int8)
        outcome[ends[is_done] - 1] = Outcome.DONE
        duration_us, start_us, due_us = (np.full(len(outcome), UNKNOWN, np.int64) for _ in range(3))
        duration_us[ends[has_any] - 1] = trace.duration_us[has_any]
        start_us[firsts[has_any]] = trace.at_us[has_any]
        if recorded := trace.history.attempts:
            rows = np.flatnonzero(recorded.outcome <= Outcome.TIMEOUT)
            jobs = recorded.job[rows]
            # From the end, since a source that does not keep them all keeps the last.
            places = ends[jobs] - (np.cumsum(np.bincount(jobs, minlength=len(trace)))[jobs] - np.arange(len(rows)))
            rows, places = rows[fits := places >= firsts[jobs]], places[fits]
            outcome[places[(recorded.outcome[rows] == Outcome.TIMEOUT) & (outcome[places] == Outcome.ERROR)]] = (
                Outcome.TIMEOUT
            )
            for own, column in (
                (duration_us, recorded.duration_us),
                (start_us, recorded.start_us),
                (due_us, recorded.due_us),
            ):
                if column is not None:
                    is_known = column[rows] != UNKNOWN
                    own[places[is_known]] = column[rows[is_known]]
        return cls(trace, counts, outcome, duration_us, start_us, due_us)

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def firsts(self) -> Places:
        """The place of each job's first."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def job(self) -> Places:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def type(self) -> NDArray[np.int32]:
        return self.trace.type[self.job]

    @cached_property
    def retry(self) -> Places:
        """0 for a job's first attempt."""
        return np.arange(len(self)) - self.firsts[self.job]

    @cached_property
    def failed(self) -> Mask:
        found: Mask = (self.outcome == Outcome.ERROR) | (self.outcome == Outcome.TIMEOUT)
        return found

    def started_in(self, types: Iterable[int], from_us: int, to_us: int) -> Places:
        parts = [np.empty(0, np.intp)]
        for places, times_us in (self.by_start[kind] for kind in types):
            parts.append(places[times_us.searchsorted(from_us) : times_us.searchsorted(to_us)])
        return np.concatenate(parts)

    @cached_property
    def by_start(self) -> list[tuple[Places, Times]]:
        """For each type. An attempt with no start goes with the last before it that has one."""
        about_us = self.start_us[np.maximum.accumulate(np.arange(len(self)) * (self.start_us != UNKNOWN))]
        order = np.argsort(about_us, kind="stable")
        return [(places, about_us[places]) for places in grouped(order, self.type[order], len(self.trace.types))]

    def with_timeouts(self, limits_us: Times) -> Self:
        """Failures that lasted as long as their type's limit are timeouts. Where that is UNKNOWN, all are errors."""
        limit_us = limits_us[self.type]
        ran_out = (limit_us != UNKNOWN) & (
            (self.duration_us >= TIMEOUT_SLACK * limit_us) | (self.outcome == Outcome.TIMEOUT)
        )
        failure = np.where(ran_out, np.int8(Outcome.TIMEOUT), np.int8(Outcome.ERROR))
        return replace(self, outcome=np.where(self.failed, failure, self.outcome))

    def without(self, outages: Iterable[Places], slowdowns: Iterable[tuple[Places, float]]) -> Self:
        """Given the attempts that started in each. What an incident may have caused says nothing about the job."""
        outcome, duration_us = self.outcome.copy(), self.duration_us.copy()
        forgotten, cut_off = [places[self.failed[places]] for places in outages], [np.empty(0, np.intp)]
        for places, factor in slowdowns:
            timed = places[duration_us[places] > 0]
            duration_us[timed] = np.minimum(np.rint(duration_us[timed] / factor), MAX_US)
            cut_off.append(places[outcome[places] == Outcome.TIMEOUT])
        # One that a slowdown pushed past its timeout is like a success that was at least as long.
        cut, dice = np.concatenate(cut_off), np.random.default_rng(0)
        for kind in np.unique(self.type[cut]).tolist():
            own, of_type = cut[self.type[cut] == kind], self.by_start[kind][0]
            usual_us = np.sort(duration_us[of_type[self.outcome[of_type] == Outcome.DONE]])
            least = usual_us.searchsorted(duration_us[own], "right")
            is_like = (least < len(usual_us)) & (duration_us[own] > 0)
            outcome[own[is_like]] = Outcome.DONE
            duration_us[own[is_like]] = usual_us[dice.integers(least[is_like], len(usual_us))]
            forgotten.append(own[~is_like])
        for places in forgotten:
            outcome[places], duration_us[places] = Outcome.UNSEEN, UNKNOWN
        return replace(self, outcome=outcome, duration_us=duration_us)

    @cached_property
    def is_fatal(self) -> Mask:
        """Errors after which a job was given up, though others of its type were tried again at that point."""
        most = np.zeros(len(self.trace.types), np.intp)
        np.maximum.at(most, self.trace.type, self.counts)
        given_up = np.flatnonzero(self.trace.failed & (self.counts > 0) & (self.counts < most[self.trace.type]))
        found = np.zeros(len(self), np.bool_)
        found[(self.firsts + self.counts - 1)[given_up]] = True
        found &= self.outcome == Outcome.ERROR
        return found
