"""The jobs that were tried again and again between two readings of a run, and whether their next attempt may differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from engine.kernel.broker.backoff import wait_us
from engine.kernel.codes import NEVER, NONE, UNLIMITED, Action, Event, Feature, JobState, Purpose, Throttled
from engine.kernel.events import KIND_SHIFT
from engine.kernel.faults.job_faults import has_lasting_fault
from engine.kernel.rng import happens
from engine.kernel.state import State
from engine.runner.arrays import Rows, view
from engine.spec.values import MAX_COUNT

_MAX_JOBS_EXAMINED = 100_000
# A job has been tried in vain after so many attempts, if chance faults alone would seldom have failed them all.
_MIN_ATTEMPTS, _SELDOM = 3, 1e-12
# Another job's crash comes at a random point, so a job that it kills is given more attempts to slip through.
_MIN_CRASHES = 10_000
_MIN_DELIVERIES = 1000


@dataclass(frozen=True)
class Reading:
    """Between two readings no job arrives or ends, so their rows match."""

    events: int
    now_us: int
    attempts: Rows
    first_attempts: Rows  # At the first reading since a job last arrived or ended.
    used: Rows
    redeliveries: Rows
    budgets: Rows
    tokens_used: Rows  # For each limit, the most that its buckets have lacked at any of those readings.
    totals: dict[str, int]
    event_times_us: Rows
    event_kinds: Rows

    @classmethod
    def of(cls, state: State, earlier: "Reading | None" = None) -> Self:
        made, entries = state.usage.jobs.made, state.usage.event_entries
        used = attempts = view(state.jobs)["attempts"][:made].copy()
        redeliveries = np.zeros_like(attempts)
        if state.features & Feature.REDELIVERY:
            used, redeliveries = (view(state.delivery_counts)[name][:made].copy() for name in ("used", "redeliveries"))
        budgets = view(state.budgets)["left"].copy()
        times_us, tags = view(state.event_tree)["time_us"][entries : 2 * entries], view(state.event_tags)[:entries]
        run, kinds = state.run, tags >> KIND_SHIFT
        # A job that was handed back in this very instant is as good as ready.
        is_returning = (times_us == run.now_us) & np.isin(kinds, (Event.DUE, Event.DUE_IN_PLACE))
        is_pending = (times_us < NEVER) & ~is_returning
        pending = times_us[is_pending], np.unique(kinds[is_pending])
        totals = {name: getattr(run, name) for name in ("backoffs", "late_acks", "interrupted")}
        totals["timeouts"] = int(view(state.types)["timeouts"].sum())
        totals["crashes"] = state.stats.crashes
        tokens = np.maximum(_tokens_lacking(state), earlier.tokens_used if earlier else 0)
        first_attempts = earlier.first_attempts if earlier else attempts
        return cls(
            run.events, run.now_us, attempts, first_attempts, used, redeliveries, budgets, tokens, totals, *pending
        )


class LoopingJobs:
    def __init__(self, state: State, then: Reading, now: Reading) -> None:
        self._state, self._then, self._now = state, then, now
        jobs = view(state.jobs)[: state.usage.jobs.made]
        in_flight = jobs["state"] < JobState.DONE
        moved = (now.attempts != then.attempts) | (now.used != then.used) | (now.redeliveries != then.redeliveries)
        self.rows, self.other_rows = np.flatnonzero(in_flight & moved), np.flatnonzero(in_flight & ~moved)
        self.jobs = jobs[self.rows]
        self._idle_attempts = (now.attempts - now.first_attempts)[self.rows]
        self._route_numbers = self._route_numbers_of(self.rows)
        self._routes = view(state.routes)[self._route_numbers]
        self.rules_of_job = self._routes["rules"]
        self.counted = {name: total - then.totals[name] for name, total in now.totals.items()}

    def expiries_of_others_us(self) -> Rows:
        """When the `ttl` ends for each job in flight that was not tried."""
        state, rows = self._state, self.other_rows
        rules = view(state.routes)["rules"][self._route_numbers_of(rows)]
        found: Rows = view(state.jobs)["arrived_us"][rows] + view(state.rules)["ttl_us"][rules]
        return found

    def are_doomed(self) -> bool:
        """Whether only a count or a time that runs out can give any of them an outcome."""
        replays_failures = (np.maximum(self.jobs["attempts"], 1) <= self._failures) & (self._failures < MAX_COUNT)
        if replays_failures.any() or (self._routes["retry_route"] != self._route_numbers).any():
            return False
        if self.may_slow_down():
            return self._are_poison(~self._always_fail()) and not self._another_failure_may_end_one()
        # Nothing drifts, so whatever can happen to them has had its chance.
        is_held_up = (self._leaders != self.rows) & ~self._may_vary & ~self._await_end_of_fault
        is_held_up |= self._never_start()
        return self._are_poison(~self._always_fail() & ~self._were_tried_in_vain() & ~is_held_up)

    def may_slow_down(self) -> bool:
        """Whether more time may come to pass for each event: tokens run out, or waits grow, or are not all 0."""
        state, has_time_passed = self._state, self._now.now_us > self._then.now_us
        if (self._now.tokens_used > self._then.tokens_used + 1e-6).any():
            return True
        retries = max(int(self._then.used[self.rows].min(initial=MAX_COUNT)), 1)
        for index in np.unique(self.rules_of_job).tolist() if self.counted["backoffs"] else ():
            rule = state.rules[index].retry.backoff
            longest_us = wait_us(rule, state.delays, MAX_COUNT, 0, 1.0)
            if longest_us > (wait_us(rule, state.delays, retries, 0, 1.0) if has_time_passed else 0):
                return True
        return False

    @cached_property
    def _failures(self) -> Rows:
        """How many attempts a trace says must fail."""
        failures: Rows = self.jobs["failures"].copy()
        if (detailed := np.flatnonzero(failures < 0)).size:
            failures[detailed] = view(self._state.traced_details)["failures"][~failures[detailed]]
        return failures

    def _route_numbers_of(self, rows: Rows) -> Rows:
        state = self._state
        found: Rows = (view(state.job_routes) if state.features & Feature.REROUTES else view(state.jobs)["type"])[rows]
        return found

    def _always_fail(self) -> Rows:
        state, jobs = self._state, self.jobs
        pools, types, kinds = view(state.pools), view(state.types), jobs["type"]
        least_stretch = np.minimum(pools["stretch"], 1 / pools["speed"]).min()
        times_out = jobs["duration_us"] * least_stretch - 1 > view(state.rules)["timeout_us"][self.rules_of_job]
        fails = ((types["fail_rate"] == 1) & ~types["lasting_faults"] | (types["hang_rate"] == 1))[kinds] | times_out
        stops = ((types["poison_rate"] == 1) | (types["crash_rate"] == 1))[kinds]
        found: Rows = (self._failures == MAX_COUNT) | stops | fails & ~self._may_vary
        return found

    def _never_start(self) -> Rows:
        """They are delivered again and again, and each time wait on a worker until they are taken back."""
        then, now = self._then, self._now
        deliveries = (now.used - then.used + now.redeliveries - then.redeliveries)[self.rows]
        found: Rows = (self._idle_attempts == 0) & (deliveries >= _MIN_DELIVERIES)
        return found

    def _were_tried_in_vain(self) -> Rows:
        """Something cuts short each attempt that would succeed: a lease, a timeout, a scale-down or a poison job."""
        types, kinds = view(self._state.types), self.jobs["type"]
        attempts = (self._now.attempts - self._then.attempts)[self.rows]
        batches = view(self._state.queues)["batch"][self._routes["queue"]]
        # A crash takes all of a worker's jobs with it.
        crash_rate = (types["crash_rate"][kinds] % 1).max()
        survives = (1 - crash_rate) ** float(view(self._state.pools)["concurrency"].max() * batches["size"].max())
        chance = 1 - ((1 - types["fail_rate"]) * (1 - types["blocking_rate"] % 1))[kinds] * survives
        # A large batch may get through very seldom, if one job can fail it all or stop its heartbeats.
        may_block = (types["blocking_rate"][kinds] % 1).any()
        is_unclear = (batches["size"] > 1) & (batches["fails_together"] & chance.any() | may_block)
        is_unclear |= self._may_vary | self._await_end_of_fault | self._may_get_shorter_batch(chance)
        # Once the workers are recycled, a job may go to a faster pool.
        pools = view(self._state.pools)
        is_unclear |= (attempts < (pools["recycle_after"] * pools["members"]).sum()) & (len(pools) > 1)
        is_cut_short = any(self.counted[name] for name in ("late_acks", "interrupted", "timeouts"))
        is_killed = (self.counted["crashes"] > 0 and not crash_rate) & (self._idle_attempts >= _MIN_CRASHES)
        found: Rows = (
            (is_cut_short | is_killed) & ~is_unclear & (attempts >= _MIN_ATTEMPTS) & (chance**attempts < _SELDOM)
        )
        return found

    @cached_property
    def _leaders(self) -> Rows:
        """For each job, the row of the first in its sequence, which must succeed before it can. Or its own."""
        state, leaders = self._state, self.rows.copy()
        if state.features & Feature.PARKING:
            sequences = view(state.job_meters)["sequence"][self.rows]
            firsts = view(state.meters)["job"][sequences]
            np.copyto(leaders, firsts, where=(sequences != NONE) & np.isin(firsts, self.rows))
        return leaders

    def _may_get_shorter_batch(self, chance: Rows) -> Rows:
        """A batch in order ends at a job that fails, so that chance can make it short enough."""
        leaders, rarest = self._leaders, np.ones(len(self._now.attempts))
        fail_rates = view(self._state.types)["fail_rate"][self.jobs["type"]]
        can_cut = (leaders != self.rows) & (fail_rates > 0)
        np.minimum.at(rarest, leaders[can_cut], fail_rates[can_cut])
        found: Rows = (1 - rarest[self.rows] * (1 - chance)) ** self._idle_attempts >= _SELDOM
        return found

    @cached_property
    def _await_end_of_fault(self) -> Rows:
        found: Rows = view(self._state.types)["lasting_faults"][self.jobs["type"]]
        if found.sum() <= _MAX_JOBS_EXAMINED:
            found[found.copy()] = [has_lasting_fault(self._state, row) for row in self.rows[found].tolist()]
        return found

    @cached_property
    def _may_vary(self) -> Rows:
        """A crash or a hang that comes by chance may be handled differently from the usual failure."""
        types, rules = view(self._state.types)[self.jobs["type"]], view(self._state.rules)[np.unique(self.rules_of_job)]
        retry = rules["retry"]
        allowed = np.where(retry["max_redeliveries"] == NONE, retry["max_attempts"], retry["max_redeliveries"])
        comes_back = np.isin(retry["on_crash"], (Action.REQUEUE, Action.LEASE)) & (retry["on_expiry"] == Action.REQUEUE)
        is_harmless = (comes_back & (allowed == UNLIMITED) & ~rules["acks_early"]).all()
        is_harmless &= not view(self._state.sources)["max_attempts"].any()
        found: Rows = (types["crash_rate"] % 1 > 0) & ~is_harmless | (types["hang_rate"] % 1 > 0)
        return found

    def _are_poison(self, which: Rows) -> bool:
        jobs = self.jobs[which]
        rates = view(self._state.types)["poison_rate"][jobs["type"]].tolist()
        return len(jobs) <= _MAX_JOBS_EXAMINED and all(
            happens(rate, key, Purpose.POISON, 0) for rate, key in zip(rates, jobs["key"].tolist(), strict=True)
        )

    def _another_failure_may_end_one(self) -> bool:
        """As when a growing wait comes to outlast a lease, or a limit begins to refuse."""
        rules = view(self._state.rules)[np.unique(self.rules_of_job)]
        retry, lease = rules["retry"], rules["lease"]
        counts_expiries = (retry["max_redeliveries"] != NONE) & (retry["max_redeliveries"] < UNLIMITED)
        expiry_ends = (lease["length_us"] > 0) & (counts_expiries | (retry["on_expiry"] == Action.DEAD))
        timeout_ends = (retry["on_timeout"] == Action.DEAD) & (rules["timeout_us"] < NEVER)
        error_ends = (retry["on_error"] == Action.DEAD) | (rules["throttled"] != Throttled.WAIT)
        may_be_killed = view(self._state.scalers)["grace_us"] < NEVER
        return bool((expiry_ends | timeout_ends | error_ends).any() or may_be_killed.any())


def _tokens_lacking(state: State) -> Rows:
    """A meter that has been freed was full."""
    limits, meters = view(state.limits), view(state.meters)[: state.usage.meters.made]
    per_us, capacity = (limits[name][meters["limit"]] for name in ("per_us", "capacity"))
    lacking = np.maximum(capacity - meters["level"] - (state.run.now_us - meters["mark"]) * per_us, 0)
    return np.bincount(meters["limit"], lacking * (per_us > 0), len(limits))
