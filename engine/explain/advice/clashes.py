"""Settings that work against each other, or against the scenario. A preset's own settings can clash too."""

from collections.abc import Iterator

from engine.explain.advice.job_groups import JobGroup, Key
from engine.explain.advice.leases import lease_clashes
from engine.explain.advice.outages import outage_clashes
from engine.planning.arrivals import arrival_span
from engine.planning.contradictions import quota
from engine.planning.distributions import duration_quantile, mean_duration
from engine.planning.estimates import late_incident
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.errors import KeyPath, Problem
from engine.units import counted, show_time


def clashes(setup: ResolvedCell, groups: list[JobGroup]) -> Iterator[Problem]:
    for jobs in groups:
        subject = f'for "{jobs.own_type}", ' if jobs.own_type else ""
        for check in (lease_clashes, _job_clashes, _fleet_rate_clashes, _batch_clashes, outage_clashes):
            for key, message in check(jobs):
                yield Problem(jobs.path_of(key), subject + message)
    yield from (
        Problem(*each) for each in (*_pool_clashes(setup), *_dependency_clashes(setup), *_incident_clashes(setup))
    )


def _dependency_clashes(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    resolved, units = setup.resolved, dict[int | None, float]()
    for job_type, called in zip(resolved.job_types, resolved.dependency_of_type, strict=True):
        units[called] = max(units.get(called, 0), mean_duration(job_type.units))
    for index, each in enumerate(resolved.scenario.dependencies):
        if each.rate and not (each.burst or each.window) and each.bucket_size < 2 * units.get(index, 0):
            yield (
                ("scenario", "dependencies", index, "rate"),
                f"{each.name} allows only one call at once, so it refuses a call that comes soon after "
                "another, even well below this rate. If it is a quota, set its window, or a burst.",
            )


def _job_clashes(jobs: JobGroup) -> Iterator[tuple[Key, str]]:
    rules, limits = jobs.rules, jobs.rules.limits
    hangs = any(each.hang_rate or (each.poison_rate and each.poison_effect == "hang") for each in jobs.job_types)
    if hangs and rules.timeout is None:
        yield ("timeout",), "a job that hangs keeps its slot for good. Set a timeout."
    if limits.ttl is not None:
        for each in jobs.job_types:
            if (delay := duration_quantile(each.delay, 0.5)) > limits.ttl:
                yield (
                    ("limits", "ttl"),
                    f"{each.name} is delayed by {show_time(delay)}, but expires {show_time(limits.ttl)} after it "
                    "arrives, so it is dropped unrun. Lengthen the ttl.",
                )
                break
    if limits.throttled == "fail" and (limits.rate or limits.concurrency) and rules.retry.max_attempts == 1:
        yield (
            ("limits", "throttled"),
            "a refusal uses up a job's only attempt, so it dies unrun. Allow more attempts, or let it wait.",
        )
    if rules.unique and rules.unique.keep == "last" and not jobs.longest_delay:
        yield (
            ("unique", "keep"),
            "with no delay this is no debounce: a job can be replaced only while it waits behind a backlog. "
            "Give its type a delay.",
        )


def _fleet_rate_clashes(jobs: JobGroup) -> Iterator[tuple[Key, str]]:
    """A rate for each worker that looks as if it fitted a dependency's."""
    limits, workers = jobs.rules.limits, jobs.queue.most_workers
    if not limits.rate or limits.per != "worker" or workers < 2:
        return
    for each in jobs.dependencies.values():
        if each.rate is None or limits.rate > each.rate:
            continue
        if limits.rate * workers > each.rate:
            yield (
                ("limits", "rate"),
                f"this counts each worker, so {workers:,} of them can start {workers:,} times as many, which is more "
                f"than {each.name} allows. Divide it by the number of workers.",
            )
        elif not each.window and workers > each.bucket_size:
            yield (
                ("limits", "rate"),
                f"under a backlog {workers:,} workers that each have this rate start their jobs in step, which is "
                f"more than {each.name} allows at once. Use one worker, or set that dependency's burst if it has one.",
            )


def _batch_clashes(jobs: JobGroup) -> Iterator[tuple[Key, str]]:
    rules = jobs.rules
    if rules.batch is None:
        return
    size, limits = rules.batch.size, rules.limits
    room = rules.delivery.prefetch * min(pool.concurrency for pool in jobs.queue.pools)
    at_once = quota(limits.rate, limits.window) if limits.rate and limits.window else limits.burst
    allowed = min(limits.concurrency or size, at_once if limits.rate else size)
    if 0 < room < size:
        yield (
            ("batch", "size"),
            f"a batch of {size:,} never fills, because a worker holds at most {counted(room, 'job')} (prefetch × "
            "concurrency). Raise the prefetch or lower the size.",
        )
    elif limits.throttled == "wait" and rules.batch.limited_as == "jobs" and allowed < size:
        yield (
            ("batch", "size"),
            f"the limits let at most {counted(allowed, 'job')} start together, so a batch of {size:,} never fills. "
            "Raise limits.burst or limits.concurrency, or lower the size.",
        )
    elif rules.timeout and size > 1 and jobs.full_batch > rules.timeout:
        yield (
            ("timeout",),
            f"a full batch takes about {show_time(jobs.full_batch)}, but the timeout is {show_time(rules.timeout)}, so "
            "whole batches fail whenever there is a backlog. Lengthen the timeout, or lower batch.size.",
        )
    if rules.batch.flush == "full" and size > 1:
        each = " on each worker" * bool(room or rules.retry.waits_in == "worker")
        yield (
            ("batch", "flush"),
            f'flush "full" strands up to {counted(size - 1, "job")}{each} whenever arrivals stop or thin out. '
            'Use "linger" with a wait.',
        )


def _pool_clashes(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    for index, scaler in setup.scalers.items():
        if scaler.rules.like == "horizon" and len(setup.queues_of_pool[index]) > 1:
            yield (
                (*scaler.path, "like"),
                f"the pool {setup.pools[index].name} serves several queues, but Horizon moves workers between queues "
                "that each have their own. Give each queue a pool, and each pool an autoscaler with the same max.",
            )
    sweeps = setup.policy.platform.swept_by != "broker" and any(each.delivery.is_swept for each in setup.distinct_rules)
    if sweeps and len(setup.scalers) == len(setup.pools) and not any(each.rules.min for each in setup.scalers.values()):
        yield (
            (*setup.scalers[0].path, "min"),
            "only workers look for the jobs of a worker that was killed, so at zero workers those stay hidden until a "
            "new job starts one. Set min = 1 if they cannot wait.",
        )
    most = setup.most_workers
    for group in setup.pool_groups:
        split = [setup.rules[queue].partitions for queue in group.queues]
        counts = [each.count for each in split if each and each.count]
        # A queue that is not split gives the other workers something to do.
        if counts and len(counts) == len(split) and (workers := most[group.pools[0]]) > max(counts):
            yield (
                (*setup.rules_path(group.queues[0], "partitions"), "count"),
                f"{workers - max(counts):,} of {workers:,} workers stay idle, since each partition has one worker. "
                "Add partitions, or use fewer workers.",
            )


def _incident_clashes(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    resolved = setup.resolved
    if (late := late_incident(resolved)) is not None:
        incident, span = resolved.scenario.incidents[late], arrival_span(resolved)
        yield (
            ("scenario", "incidents", late, "at"),
            f"the {incident.kind} begins at {show_time(incident.at)}, but jobs stop arriving at about "
            f"{show_time(span)}, so it may meet none. Move it earlier, or let the arrivals go on for longer.",
        )
    called = set(resolved.dependency_of_type)
    for index, dependency in resolved.dependency_of_incident.items():
        if dependency not in called:
            kind, name = resolved.scenario.incidents[index].kind, resolved.dependency_names[dependency]
            message = f"the {kind} hits no job, since no job type calls {name}. Set a type's dependency."
            yield ("scenario", "incidents", index, "dependency"), message
