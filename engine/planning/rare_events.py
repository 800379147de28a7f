"""Events that the scenario makes likely enough to matter, and rare enough for a few runs to miss."""

from collections.abc import Iterator
from dataclasses import dataclass

from engine.planning.arrivals import arrival_span, arrivals_by_type
from engine.planning.distributions import duration_quantile, mean_duration
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.delivery import AdaptiveLease
from engine.spec.durations import Empirical

# Once so many are expected in all the runs together, the runs show what they do.
WELL_SEEN = 30
LONG = 10  # Times the usual job.
_NEAR_CAPACITY = 0.1  # Waits already grow this far short of it.


@dataclass(frozen=True)
class RareEvent:
    """It takes some of the slots away for a while, and may delay or lose the jobs that they hold."""

    per_run: float
    share_of_slots: float
    seconds: float
    jobs: int = 1
    delay: float = 0

    def added_wait(self, summary: str, utilization: float, span: float) -> float:
        """What one adds to the mean, a percentile or the maximum of a run's waits, if jobs were a fluid."""
        utilization = min(max(utilization, 0.01), 0.95)
        excess = max(utilization + _NEAR_CAPACITY - (1 - self.share_of_slots), 0)
        seconds = min(self.seconds, span)
        peak = seconds * min(excess / utilization, 1)
        affected = min(seconds * (1 + excess / (1 - utilization)) / max(span, 1e-6), 1)
        if summary == "mean" or not affected:
            return peak * affected / 2
        return peak * max(1 - (1 - int(summary[1:]) / 100 if summary != "max" else 0) / affected, 0)


def _jobs_by_type(resolved: ResolvedScenario) -> list[float]:
    arriving = arrivals_by_type(resolved)
    following = resolved.workflows.following(arriving) if resolved.workflows else [0] * len(arriving)
    return [own + more for own, more in zip(arriving, following, strict=True)]


def rare_events(setup: ResolvedCell, replications: int) -> list[RareEvent]:
    """Those that so many runs may have missed, or seen too seldom."""
    types = setup.resolved.job_types
    may_have = len(types) > 1 or any(
        each.crash_rate or each.hang_rate or each.poison_rate or isinstance(each.duration, Empirical) for each in types
    )
    events = _events(setup) if may_have and setup.has_chance else ()
    return [event for event in events if 0 < event.per_run * replications < WELL_SEEN]


def _events(setup: ResolvedCell) -> Iterator[RareEvent]:
    resolved = setup.resolved
    jobs, span = _jobs_by_type(resolved), arrival_span(resolved)
    usual = mean_duration(resolved.job_types[jobs.index(max(jobs))].duration)
    for index, (each, count) in enumerate(zip(resolved.job_types, jobs, strict=True)):
        harmful = each.poison_rate * (each.poison_effect != "error")
        is_drawn_rarely = isinstance(each.duration, Empirical) or (count < WELL_SEEN and each.arrivals == "poisson")
        if not (each.crash_rate or each.hang_rate or harmful or is_drawn_rarely):
            continue
        rules, pools = (
            setup.routes[index].rules,
            [setup.pools[n] for n in setup.pools_of_queue(setup.queue_of_type[index])],
        )
        slots, widest = max(sum(p.workers * p.concurrency for p in pools), 1), max(p.concurrency for p in pools)
        crashes = each.crash_rate + harmful * (each.poison_effect == "crash")
        restart, lease = max(pool.restart for pool in pools), rules.delivery.lease
        lease = lease.max if isinstance(lease, AdaptiveLease) else lease or 0
        yield RareEvent(count * crashes, min(widest / slots, 1), restart, widest, restart + lease)
        longest = rules.timeout or span
        hangs = each.hang_rate + harmful * (each.poison_effect == "hang")
        yield RareEvent(count * hangs, 1 / slots, longest, 1, longest)
        # A job type that seldom comes, or the longest of a list of durations.
        share = 1 / len(each.duration.values) if isinstance(each.duration, Empirical) else 1
        seconds = min(duration_quantile(each.duration, 1 - share / 2 if share < 1 else 0.9), longest)
        if is_drawn_rarely and (each.rate or share < 1) and seconds > LONG * usual:
            yield RareEvent(count * share / each.burst, min(each.burst / slots, 1), seconds, 1, seconds)
