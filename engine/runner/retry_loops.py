"""For a run in which no job has arrived or ended for a long while: what, if anything, will change that, and when."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.kernel.codes import NEVER, UNLIMITED, Event, Feature, JobState, Purpose
from engine.kernel.events import KIND_SHIFT
from engine.kernel.rng import draw_us
from engine.kernel.state import State
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.arrays import Rows, view
from engine.spec.values import MAX_COUNT
from engine.units import counted

# These only bring a job or a worker back to the loop. Any other event may end the cause of the failures.
_ROUTINE = (
    Event.LEASE_END,
    Event.RESUME,
    Event.COUNTDOWN_END,
    Event.DUE,
    Event.WAKE_QUEUE,
    Event.WAKE_CONSUMER,
    Event.WAKE_BUFFER,
)
_MAX_FAULTS_EXAMINED = 10_000


@dataclass(frozen=True)
class Reading:
    """Between two readings no job arrives or ends, so their rows match."""

    events: int
    now_us: int
    attempts: Rows
    used: Rows
    redeliveries: Rows
    tokens: Rows
    pending: frozenset[tuple[int, int]]  # The times and tags of the events that are not routine.

    @classmethod
    def of(cls, state: State) -> Self:
        made, entries = state.usage.jobs.made, state.usage.event_entries
        used = attempts = view(state.jobs)["attempts"][:made].copy()
        redeliveries = np.zeros_like(attempts)
        if state.features & Feature.REDELIVERY:
            used, redeliveries = (view(state.delivery_counts)[name][:made].copy() for name in ("used", "redeliveries"))
        tokens = view(state.token_buckets)["tokens"].copy() if state.token_buckets.length else np.empty(0)
        times_us, tags = view(state.event_tree)["time_us"][entries : 2 * entries], view(state.event_tags)[:entries]
        matters = (times_us < NEVER) & ~np.isin(tags >> KIND_SHIFT, _ROUTINE)
        pending = frozenset(zip(times_us[matters].tolist(), tags[matters].tolist(), strict=True))
        return cls(state.run.events, state.run.now_us, attempts, used, redeliveries, tokens, pending)


class RetryLoop:
    """`events_to_go` is about how many events pass before something can change, at the pace between two readings."""

    def __init__(self, state: State, setup: ResolvedCell, then: Reading, now: Reading) -> None:
        self._state, self._setup, self._then, self._now = state, setup, then, now
        jobs = view(state.jobs)[: state.usage.jobs.made]
        in_flight = jobs["state"] < JobState.DONE
        moved = (now.attempts != then.attempts) | (now.used != then.used) | (now.redeliveries != then.redeliveries)
        self._rows = np.flatnonzero(in_flight & moved)
        self._jobs = jobs[self._rows]
        self._queues = view(state.types)["queue"][self._jobs["type"]]
        self._elapsed_us = now.now_us - then.now_us
        self.holds_every_job = len(self._rows) == in_flight.sum() and state.run.next_arrival_us == NEVER
        self.events_to_go = min(self._spans_to_go(), default=math.inf) * (now.events - then.events)

    def describe(self) -> str:
        if not len(self._rows):
            return "its jobs are stranded, while something else keeps happening"
        name = self._setup.resolved.type_names[np.bincount(self._jobs["type"]).argmax()]
        failing = f'{counted(len(self._rows), "job")}, such as of the type "{name}", kept failing and being tried again'
        hurry = "" if self._elapsed_us else " with no time passing"
        return f"{failing}{hurry}. Limit retry.max_attempts and delivery.max_redeliveries, or let retries wait longer"

    def _spans_to_go(self) -> Iterator[float]:
        """For each thing that could end the loop, how many times the span between the readings it is away."""
        yield from self._counts_to_go()
        if self._elapsed_us:
            yield from (
                (time_us - self._now.now_us) / self._elapsed_us for time_us in self._times_us() if time_us < NEVER
            )

    def _counts_to_go(self) -> Iterator[float]:
        rules, own_limits = view(self._state.queues)["retry"], view(self._state.sources)["max_attempts"]
        own = own_limits[self._jobs["source"]]
        failures = self._jobs["failures"].astype(np.int64)
        limits = {
            "used": np.where(own > 0, own, rules["max_attempts"][self._queues]),
            "redeliveries": rules["max_redeliveries"][self._queues] + 1,
            "attempts": np.where(failures == MAX_COUNT, UNLIMITED, failures + 1),
        }
        for name, limit in limits.items():
            now, then = (getattr(reading, name)[self._rows] for reading in (self._now, self._then))
            nearing = (now > then) & (now <= limit) & (limit < UNLIMITED)
            if nearing.any():
                yield float(((limit - now)[nearing] / (now - then)[nearing]).min())

    def _times_us(self) -> Iterator[float]:
        state, now, then = self._state, self._now, self._then
        yield from (state.workload.until_us, state.run.next_arrival_us)
        ttl_us = view(state.queues)["limits"]["ttl_us"][self._queues]
        yield int((self._jobs["arrived_us"] + ttl_us).min(initial=NEVER))
        # What was scheduled since the first reading is part of the loop.
        yield min((time_us for time_us, _ in now.pending & then.pending), default=NEVER)
        for index in np.flatnonzero((then.tokens < now.tokens) & (now.tokens < 1)).tolist():
            yield now.now_us + (1 - now.tokens[index]) / state.token_buckets[index].per_us
        lasting = self._jobs[view(state.types)["lasting_faults"][self._jobs["type"]]][:_MAX_FAULTS_EXAMINED]
        for job_type, key, started_us in lasting[["type", "key", "started_us"]].tolist():
            clears_us = started_us + draw_us(state, state.distributions[2 * job_type + 1], key, Purpose.FAULT_DURATION)
            yield clears_us if clears_us > then.now_us else NEVER
