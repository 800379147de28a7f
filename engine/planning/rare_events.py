"""Events that the scenario makes likely enough to matter, and rare enough for a few runs to miss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from engine.planning.arrivals import arrival_span, arrivals_by_type, mean_rate
from engine.planning.distributions import mean_duration
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.delivery import AdaptiveLease
from engine.spec.durations import Empirical

# Once so many are expected in all the runs together, the runs show what they do.
WELL_SEEN = 30
LONG = 10  # Times the usual job.
_NEAR_CAPACITY = 0.1  # Waits already grow this far short of it.


@dataclass(frozen=True)
class RareEvent:
    """It takes a share of some pools' slots away for a while."""

    per_run: float
    pools: frozenset[int]
    share_of_slots: float
    seconds: float
    jobs: float = 1  # That it may lose, or else delay by `delay`.
    delay: float = 0
    queued: float = 0  # Jobs that wait for it to end, however many slots are free.

    def added_wait(self, summary: str, utilization: float, span: float, jobs: float) -> float:
        """What one adds to the mean, a percentile or the maximum of the waits of so many jobs, if they were a fluid."""
        utilization = min(max(utilization, 0.01), 0.95)
        excess = max(utilization + _NEAR_CAPACITY - (1 - self.share_of_slots), 0)
        seconds = min(self.seconds, span)
        affected = min(seconds * (1 + excess / (1 - utilization)) / max(span, 1e-6), 1)
        piles = (seconds * min(excess / utilization, 1), affected), (self.seconds, self.queued / (self.queued + jobs))
        if summary == "mean":
            return max(peak * share / 2 for peak, share in piles)
        beyond = 0 if summary == "max" else 1 - int(summary[1:]) / 100
        return max(peak * (1 - beyond / share) if share > beyond else 0 for peak, share in piles)


def rare_events(setup: ResolvedCell, replications: int) -> list[RareEvent]:
    """Those that so many runs may have missed, or seen too seldom."""
    types = setup.resolved.job_types
    may_have = len(types) > 1 or any(
        each.crash_rate or each.hang_rate or each.poison_rate or isinstance(each.duration, Empirical) for each in types
    )
    if not (may_have and setup.has_chance):
        return []
    traffic = _Traffic(setup)
    events = (event for index in range(len(types)) for event in (*traffic.faults(index), *traffic.long_work(index)))
    return [event for event in events if 0 < event.per_run * replications < WELL_SEEN]


class _Traffic:
    def __init__(self, setup: ResolvedCell) -> None:
        self._setup, self._resolved = setup, setup.resolved
        self._jobs, self._span = self._with_stages(arrivals_by_type(setup.resolved)), arrival_span(setup.resolved)
        self._seconds = [mean_duration(each.duration) for each in self._resolved.job_types]
        self._usual = self._seconds[self._jobs.index(max(self._jobs))]

    def _with_stages(self, jobs: list[float]) -> list[float]:
        workflows = self._resolved.workflows
        return [own + more for own, more in zip(jobs, workflows.following(jobs), strict=True)] if workflows else jobs

    def _servers(self, index: int) -> tuple[frozenset[int], int]:
        """The pools that run a type's jobs, and how many of those can run at once."""
        setup, limits = self._setup, self._setup.routes[index].rules.limits
        pools = setup.pools_of_queue(setup.queue_of_type[index])
        slots = sum(setup.most_workers[pool] * setup.pools[pool].concurrency for pool in pools)
        return frozenset(pools), max(min(slots, (limits.per == "fleet" and limits.concurrency) or slots), 1)

    def faults(self, index: int) -> Iterator[RareEvent]:
        job_type, rules, count = self._resolved.job_types[index], self._setup.routes[index].rules, self._jobs[index]
        most = rules.retry.max_attempts
        poison = job_type.poison_effect, job_type.poison_rate, most if isinstance(most, int) else math.inf
        for effect, rate, attempts in (("crash", job_type.crash_rate, 1), ("hang", job_type.hang_rate, 1), poison):
            if not rate or effect == "error":
                continue
            pools, slots = self._servers(index)
            if effect == "hang":
                seconds = min((rules.timeout or self._span) * attempts, self._span)
                keys = job_type.keys.count if job_type.keys and (rules.in_order or rules.partitions) else math.inf
                queued = count * seconds / max(self._span, 1e-6) / keys
                yield RareEvent(count * rate, pools, 1 / slots, seconds, delay=seconds, queued=queued)
                continue
            widest = max(self._setup.pools[pool].concurrency for pool in pools)
            seconds = min(max(self._setup.pools[pool].restart for pool in pools) * min(attempts, 1e9), self._span)
            lease = (
                rules.delivery.lease.max if isinstance(rules.delivery.lease, AdaptiveLease) else rules.delivery.lease
            )
            jobs = min(widest * attempts, count)
            yield RareEvent(count * rate, pools, min(widest / slots, 1), seconds, jobs, seconds + (lease or 0))

    def long_work(self, index: int) -> Iterator[RareEvent]:
        """The longest of a list of durations, and a seldom arrival that brings much work."""
        job_type, timeout = self._resolved.job_types[index], self._setup.routes[index].rules.timeout or math.inf
        if isinstance(job_type.duration, Empirical) and (seconds := min(max(job_type.duration.values), timeout)):
            pools, slots = self._servers(index)
            if seconds > LONG * self._usual:
                per_run = self._jobs[index] / len(job_type.duration.values)
                yield RareEvent(per_run, pools, 1 / slots, seconds, delay=seconds)
        arrivals = (
            job_type.rate and job_type.arrivals == "poisson" and mean_rate(job_type) * self._span / job_type.burst
        )
        if not arrivals or arrivals >= WELL_SEEN:
            return
        brought = self._with_stages([job_type.burst * (place == index) for place in range(len(self._jobs))])
        work = [jobs * seconds for jobs, seconds in zip(brought, self._seconds, strict=True)]
        main = work.index(max(work))
        pools, slots = self._servers(main)
        at_once = max(min(brought[main], slots), 1)
        if (seconds := work[main] / at_once) > LONG * self._usual:
            yield RareEvent(arrivals, pools, at_once / slots, seconds, at_once, seconds, brought[main] - at_once)
