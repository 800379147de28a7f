"""The load that jobs would put on workers, limits and dependencies. It is arithmetic, not a result."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from operator import add
from statistics import fmean
from typing import NamedTuple

from engine.planning.arrivals import arrival_span, mean_rate, stretches
from engine.planning.distributions import even_points, mean_duration
from engine.planning.estimates import traced_work
from engine.planning.resolved_cell import ResolvedCell, slot_restart
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.retry_waits import retry_schedule
from engine.spec.retry import Retry
from engine.spec.scenario import JobType, Keys, Pool
from engine.units import listed, show_number

_MAX_ATTEMPTS = 200
_KEYS_SUMMED = 1000


@dataclass(frozen=True)
class Load:
    """What jobs would ask of something that is limited. Incidents other than surges are left out."""

    name: str
    limit: float
    unit: str  # What the limit counts, with "{}" for the plural's ending.
    demand: float
    with_retries: float
    peak: float  # With retries, when every profile and surge is at its highest.

    def shown(self, amount: float) -> str:
        return f"{show_number(amount)} {self.unit.format('' if amount == 1 else 's')}"


class _Demand(NamedTuple):
    first: float
    with_retries: float
    peak: float
    first_at_peak: float

    def times(self, factor: float) -> "_Demand":
        return _Demand(*(factor * figure for figure in self))

    def part(self, is_first: bool) -> "_Demand":
        """That of the first attempts alone, or of the retries alone."""
        if is_first:
            return self._replace(with_retries=self.first, peak=self.first_at_peak)
        return _Demand(0, self.with_retries - self.first, self.peak - self.first_at_peak, 0)


class _Work(NamedTuple):
    """What one route's jobs ask for."""

    slots: _Demand  # Also while they restart, or rest between polls.
    running: _Demand
    starting: _Demand  # A second.


def _allowed_attempts(retry: Retry) -> int:
    return _MAX_ATTEMPTS if retry.max_attempts == "unlimited" else retry.max_attempts


def _attempts_per_job(job_type: JobType, retry: Retry, attempt_seconds: float) -> float:
    allowed = _allowed_attempts(retry)
    failing = 1 - (1 - job_type.crash_rate) * (1 - job_type.hang_rate)
    if job_type.fault_duration is None:
        failing = 1 - (1 - failing) * (1 - job_type.fail_rate)
    attempts = allowed if failing == 1 else (1 - failing**allowed) / (1 - failing)
    if job_type.fault_duration is not None and job_type.fail_rate:
        cycles = (attempt_seconds + (wait.low + wait.high) / 2 for wait in retry_schedule(retry, _MAX_ATTEMPTS))
        # Each attempt that starts within the fault, other than the last, brings one more.
        starts = list(accumulate(cycles, initial=0.0))[:-1]
        faults = even_points(job_type.fault_duration)
        more = sum(len(faults) - bisect_right(faults, start) for start in starts) / len(faults)
        attempts = min(attempts + job_type.fail_rate * more, allowed)
    return attempts + job_type.poison_rate * (allowed - attempts)


def sharing_pools(setup: ResolvedCell) -> list[tuple[list[int], set[int]]]:
    """Pools that share a queue carry one load between them."""
    groups = setup.pool_groups
    groups_of_queue: list[list[int]] = [[] for _ in setup.queue_names]
    for index, group in enumerate(groups):
        for queue in group.queues:
            groups_of_queue[queue].append(index)
    found, seen = [], set[int]()
    for first in range(len(groups)):
        joined, queues, reached = set[int](), set[int](), {first} - seen
        while reached:
            joined |= reached
            new = {queue for index in reached for queue in groups[index].queues} - queues
            queues |= new
            reached = {index for queue in new for index in groups_of_queue[queue]} - joined
        seen |= joined
        pools = sorted(pool for index in joined for pool in groups[index].pools)
        # Pools that serve no queue share nothing, even if they name the same ones.
        found += [(pools, queues)] if queues else [([pool], queues) for pool in pools]
    return sorted(found, key=lambda each: each[0][0])


def offered_load(setup: ResolvedCell) -> list[Load]:
    """On the pools that share queues, an autoscaled one at its largest, and on each limit of a queue or dependency."""
    estimate = _Estimate(setup)
    return [*estimate.of_pools(), *estimate.of_limits(), *estimate.of_ordering(), *estimate.of_dependencies()]


def _load(name: str, limit: float, unit: str, demands: Iterable[_Demand]) -> Load:
    first, with_retries, peak, _ = map(sum, zip(_Demand(0, 0, 0, 0), *demands, strict=True))
    return Load(name, limit, unit, first, with_retries, peak)


class _Estimate:
    def __init__(self, setup: ResolvedCell) -> None:
        self._setup, self._span = setup, arrival_span(setup.resolved)
        self._workers = [setup.scalers[n].max if n in setup.scalers else p.workers for n, p in enumerate(setup.pools)]
        self._slots = [pool.concurrency * count for pool, count in zip(setup.pools, self._workers, strict=True)]
        self._rates = _rates(setup.resolved, self._span)
        self._key_shares = _busiest_key_shares(setup.resolved)
        self._sharing = [
            (pools, [route for queue in queues for route in setup.routes_of_queue[queue]])
            for pools, queues in sharing_pools(setup)
        ]
        self._work: dict[int, _Work] = {}
        for pools, routes in self._sharing:
            members, weights = [setup.pools[n] for n in pools], [self._slots[n] or 1e-9 for n in pools]
            traits = ([pool.speed, pool.overhead, self._restarting(pool)] for pool in members)
            speed, overhead, restarting = (fmean(column, weights) for column in zip(*traits, strict=True))
            self._work |= {route: self._work_of(route, speed, overhead, restarting) for route in routes}

    def of_pools(self) -> Iterator[Load]:
        setup = self._setup
        horizons: dict[int, list[tuple[int, list[int]]]] = {}
        for pools, routes in self._sharing:
            yield self._on_slots(pools, sum(self._slots[pool] for pool in pools), routes)
            if len(pools) == 1 and (scaler := setup.scalers.get(pools[0])) and scaler.rules.like == "horizon":
                horizons.setdefault(scaler.max, []).append((pools[0], routes))
        # Horizon's pools share their max.
        for group in (each for each in horizons.values() if len(each) > 1):
            pools, routes = [pool for pool, _ in group], [route for _, own in group for route in own]
            yield self._on_slots(pools, max(self._slots[pool] for pool in pools), routes)

    def _on_slots(self, pools: list[int], slots: int, routes: list[int]) -> Load:
        name = listed([self._setup.pools[pool].name for pool in pools])
        return _load(name, slots, "slot{}", (self._work[route].slots for route in routes))

    def of_limits(self) -> Iterator[Load]:
        setup = self._setup
        for shared in setup.limits:
            allowed, is_rate = getattr(shared.limits, shared.kind), shared.kind == "rate"
            unit = "start{} a second" if is_rate else "attempt{} at once"
            demands = {n: self._work[n].starting if is_rate else self._work[n].running for n in shared.routes}
            if shared.limits.per == "key":
                yield from self._on_busiest_key(shared.name, allowed, unit, demands)
                continue
            if shared.limits.per == "worker":
                allowed *= sum(self._workers[n] for n in setup.pools_of_queue(setup.routes[shared.routes[0]].queue))
            yield _load(shared.name, allowed, unit, demands.values())

    def of_ordering(self) -> Iterator[Load]:
        """A key that is kept in order runs one job at a time, and so does a partition."""
        setup = self._setup
        for queue, rules in enumerate(setup.rules):
            if rules.in_order or rules.partitions:
                name, running = (
                    setup.queue_names[queue],
                    {n: self._work[n].running for n in setup.routes_of_queue[queue]},
                )
                yield from self._on_busiest_key(name, 1, "attempt{} at once", running)
                if rules.partitions and rules.partitions.count:
                    yield _load(name, rules.partitions.count, "partition{}", running.values())

    def _on_busiest_key(self, name: str, limit: float, unit: str, demands: dict[int, _Demand]) -> Iterator[Load]:
        shares = {route: self._key_shares[self._setup.routes[route].job_type] for route in demands}
        if any(shares.values()):
            yield _load(f"{name}, busiest key", limit, unit, (demands[n].times(share) for n, share in shares.items()))

    def of_dependencies(self) -> Iterator[Load]:
        resolved = self._setup.resolved
        callers: dict[int | None, list[tuple[_Work, float]]] = {}
        for index, route in enumerate(self._setup.routes):
            units = mean_duration(resolved.job_types[route.job_type].units)
            callers.setdefault(resolved.dependency_of_type[route.job_type], []).append((self._work[index], units))
        for number, each in enumerate(resolved.scenario.dependencies):
            calls = callers.get(number, [])
            if each.capacity:
                yield _load(each.name, each.capacity, "call{} at once", (work.running for work, _ in calls))
            if each.rate:
                unit = "call{} a second" if all(units == 1 for _, units in calls) else "unit{} a second"
                yield _load(each.name, each.rate, unit, (work.starting.times(units) for work, units in calls))

    def _restarting(self, pool: Pool) -> float:
        """The slot time that recycling takes, for each attempt."""
        by_slot = self._setup.policy.platform.recycles == "slot"
        return (
            (slot_restart(pool) if by_slot else pool.concurrency * pool.restart) / pool.recycle_after
            if pool.recycle_after
            else 0
        )

    def _work_of(self, index: int, speed: float, overhead: float, restarting: float) -> _Work:
        """Retries that move to another queue are all counted there, even if that one sends them on."""
        setup, resolved, span = self._setup, self._setup.resolved, self._span
        route = setup.routes[index]
        first, rules, job_type = setup.routes[route.job_type], route.rules, resolved.job_types[route.job_type]
        size, timeout = rules.batch.size if rules.batch else 1, rules.timeout and rules.timeout * speed
        fixed, pace = overhead / size, rules.delivery.poll * rules.delivery.poll_when_busy / size
        each = mean_duration(job_type.duration, timeout) / speed + fixed
        retry = setup.routes[first.retry_route].rules.retry
        if first.rules.delivery.on.error == "dead" or first.rules.retry.max_attempts == 1:
            retry = retry.model_copy(update={"max_attempts": 1})
        attempts = _attempts_per_job(job_type, retry, each)
        works = [traced_work(resolved, job_type, most, timeout) for most in (1, _allowed_attempts(retry))]
        busiest = resolved.trace.trace.peak_factor if resolved.trace else 1
        mean, peak = self._rates[route.job_type]

        def demand(per_attempt: float, traced_totals: list[float]) -> _Demand:
            traced, retried = (total / span if span else 0 for total in traced_totals)
            whole = _Demand(
                mean * per_attempt + traced,
                (mean * per_attempt + retried) * attempts,
                (peak * per_attempt + retried * busiest) * attempts,
                peak * per_attempt + traced * busiest,
            )
            if first.retry_route == route.job_type:
                return whole
            return whole.part(route is first).times(index in (route.job_type, first.retry_route))

        running = [seconds / speed + count * fixed for count, seconds in works]
        held = [
            max(seconds, count * pace) + count * restarting for seconds, (count, _) in zip(running, works, strict=True)
        ]
        if rules.has_hard_timeout and setup.rests_after_timeouts:
            timing_out = fmean(
                seconds / speed + fixed > (rules.timeout or 0) for seconds in even_points(job_type.duration)
            )
            restarting += timing_out * setup.policy.platform.timeout_restart / size
        return _Work(
            demand(max(each, pace) + restarting, held), demand(each, running), demand(1, [count for count, _ in works])
        )


def _busiest_key_shares(resolved: ResolvedScenario) -> list[float]:
    """Of each job type's jobs, those that have key 0. Without `keys` they have their parent's, or are left at 0."""
    shares = [_share_of_first(each.keys) if each.keys else 0.0 for each in resolved.job_types]
    for parent in resolved.workflows.parents_first:
        for child, _ in resolved.workflows.stages[parent]:
            if resolved.job_types[child].keys is None:
                shares[child] = max(shares[child], shares[parent])
    return shares


@lru_cache(maxsize=256)
def _share_of_first(keys: Keys) -> float:
    summed = min(keys.count, _KEYS_SUMMED)
    # The other keys' weights are as good as an integral.
    start, rest = summed + 0.5, 1 - keys.skew
    span = math.log((keys.count + 0.5) / start)
    tail: float = start**rest * (math.expm1(rest * span) / rest if rest else span)
    return 1 / (math.fsum(rank**-keys.skew for rank in range(1, summed + 1)) + tail)


def _rates(resolved: ResolvedScenario, span: float) -> list[tuple[float, float]]:
    """Each job type's mean and peak jobs a second, with those that other jobs enqueue, and without the trace's own."""
    traced = [traced_work(resolved, each)[0] / span if span else 0 for each in resolved.job_types]
    means = [mean_rate(each) for each in resolved.job_types]
    peaks = [_peak_rate(resolved, index) for index in range(len(means))]

    def with_following(own: list[float]) -> Iterator[float]:
        return map(add, own, resolved.workflows.following([*map(add, own, traced)]))

    return list(zip(with_following(means), with_following(peaks), strict=True))


def _peak_rate(resolved: ResolvedScenario, index: int) -> float:
    job_type = resolved.job_types[index]
    if job_type.cron:
        return mean_rate(job_type)
    surge = max(stretch.raised * stretch.kept for stretch in stretches(resolved, index))
    return (job_type.rate or 0) * surge * (max(job_type.profile.factors) if job_type.profile else 1)
