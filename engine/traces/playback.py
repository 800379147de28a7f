"""A trace made ready for one way of replaying it. That takes passes over its jobs, so cells share the outcome."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from engine.spec.errors import spec_error
from engine.spec.values import MAX_SECONDS, microseconds
from engine.traces.history import UNKNOWN
from engine.traces.links import Flow, Links, links_of
from engine.traces.own_attempts import OwnAttempts, Times
from engine.traces.parts import part_of
from engine.traces.scripts import Scripts, scripts_of
from engine.traces.stretches import cuts_us
from engine.traces.trace import Trace
from engine.units import show_time

PLAYBACKS_KEPT = 8


@dataclass(frozen=True)
class Disturbance:
    """An outage or a slowdown that the trace was recorded in."""

    types: tuple[int, ...]
    at: float
    duration: float
    factor: float | None  # None for an outage.


@dataclass(frozen=True)
class Manner:
    """All of a scenario that decides what the traced jobs do. Types go by their place in the trace."""

    draws: bool = False
    modelled: tuple[int, ...] = ()  # The types whose own rates take the place of their recorded errors.
    disturbances: tuple[Disturbance, ...] = ()
    timeouts: tuple[tuple[int, float], ...] = ()
    flows: tuple[tuple[int, Flow], ...] = ()
    resample: float | None = None
    skip: float = 0
    length: float | None = None


def undisturbed(trace: Trace, manner: Manner) -> OwnAttempts:
    limits_us = np.full(len(trace.types), UNKNOWN)
    for kind, seconds in manner.timeouts:
        limits_us[kind] = microseconds(seconds)
    attempts = OwnAttempts.of(trace).with_timeouts(limits_us)
    windows = [
        (each, attempts.started_in(each.types, microseconds(each.at), microseconds(each.at + each.duration)))
        for each in manner.disturbances
    ]
    slowed = [(places, each.factor) for each, places in windows if each.factor]
    return attempts.without([places for each, places in windows if not each.factor], slowed)


def _played_part(trace: Trace, manner: Manner) -> Trace:
    """A recorded trace is in order of arrival."""
    ends = manner.skip, manner.skip + (manner.length or MAX_SECONDS)
    first, end = trace.at_us.searchsorted([*map(microseconds, ends)]).tolist()
    if first == end:
        last = show_time(trace.last_arrival)
        raise spec_error(("scenario", "trace", "skip"), f"no job arrived in that part of the trace, which lasts {last}")
    return part_of(trace, first, end)


class Playback:
    """`jobs` is the trace with the arrivals and durations to play, and `arriving` those that no workflow enqueues."""

    def __init__(self, trace: Trace, manner: Manner) -> None:
        self.manner = manner
        if manner.skip or manner.length:
            trace = _played_part(trace, manner)
        self.scripts: Scripts | None = None
        self.links: Links | None = None
        recorded, at_us, duration_us, failures = trace.history.attempts, trace.at_us, trace.duration_us, trace.failures
        if manner.disturbances or (trace.has_failures and (manner.draws or manner.timeouts or recorded)):
            attempts = undisturbed(trace, manner)
            self.scripts = scripts_of(attempts, manner.draws, np.isin(np.arange(len(trace.types)), manner.modelled))
            duration_us, failures = self.scripts.job_us, self.scripts.failures_of_job
        if manner.flows:
            self.links = links_of(trace, dict(manner.flows))
            at_us = self.links.at_us
        if manner.skip:
            at_us = np.maximum(at_us - microseconds(manner.skip), 0)
        self.jobs = self.arriving = jobs = Trace(
            at_us, duration_us, trace.type, failures, trace.failed & (failures > 0), trace.types, history=trace.history
        )
        self.order = jobs.order
        if self.links and self.links.is_enqueued.any():
            self.order = rows = self.order[~self.links.is_enqueued[self.order]]
            columns = ("at_us", "duration_us", "type", "failures", "failed")
            self.arriving = replace(jobs, **{name: getattr(jobs, name)[rows] for name in columns}, _efforts={})

    @property
    def has_details(self) -> bool:
        return bool(self.scripts or self.jobs.history.key or (self.links and self.links.as_recorded))

    @cached_property
    def keyed_types(self) -> list[int]:
        keys = self.jobs.history.key
        return np.flatnonzero(self.jobs.sum_by_type(keys.codes != UNKNOWN)).tolist() if keys else []

    @cached_property
    def failing_types(self) -> list[int]:
        return np.flatnonzero(self.jobs.sum_by_type(self.jobs.failures)).tolist() if self.jobs.has_failures else []

    @cached_property
    def cuts_us(self) -> Times:
        """Between the stretches of a trace that is resampled."""
        jobs, order = self.jobs, self.order
        return cuts_us(jobs.at_us[order], jobs.duration_us[order], microseconds(self.manner.resample or 0))


_PLAYBACKS: WeakKeyDictionary[Trace, dict[Manner, Playback]] = WeakKeyDictionary()


def playback_of(trace: Trace, manner: Manner) -> Playback:
    kept = _PLAYBACKS.setdefault(trace, {})
    if (playback := kept.get(manner)) is None:
        if len(kept) >= PLAYBACKS_KEPT:
            kept.clear()
        playback = kept[manner] = Playback(trace, manner)
    return playback
