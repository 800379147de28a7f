"""Settings that clash, pointed out before a run in plain words with the remedy."""

from collections.abc import Iterator

from engine.estimates import duration_quantile
from engine.planning import Plan
from engine.schedule import retry_schedule
from engine.setup import Setup
from engine.spec.errors import Problem
from engine.spec.incidents import Outage
from engine.spec.policy import AdaptiveLease, QueueRules
from engine.units import counted, listed, show_time
from engine.world import World

MOST_CELLS_EXAMINED = 200
MOST_RETRIES_EXAMINED = 200
LONGEST_SHARE = 0.999

# The keys at fault within a queue's rules, and what to say.
Clash = tuple[tuple[str, ...], str]


def advise(plan: Plan) -> list[Problem]:
    """One piece of advice for each key at fault. Of a large sweep, an even sample of the cells is examined."""
    stride = -(-len(plan.cells) // MOST_CELLS_EXAMINED)
    found: dict[tuple[str | int, ...], Problem] = {}
    of_traces: dict[Problem, None] = {}
    for cell in [*plan.cells[::stride], plan.cells[-1]]:
        of_traces |= dict.fromkeys(_trace_remarks(cell.setup.world))
        for problem in advise_setup(cell.setup):
            found.setdefault(problem.path, Problem(problem.path, f'In "{cell.name}", {problem.message}'))
    return [*of_traces, *found.values()]


def _trace_remarks(world: World) -> Iterator[Problem]:
    if world.trace is None:
        return
    yield from world.trace.remarks
    for index, each in enumerate(world.job_types):
        if world.trace.longest(each.name) is None and not world.draws_durations(index):
            yield Problem(
                ("scenario", "job_types", index, "name"),
                f'No job is of the type "{each.name}", so its settings do nothing. The trace has '
                f"{listed(world.trace.names)}.",
            )
    lacking = (each for each in world.job_types if each.name in world.trace.lacking)
    if names := [each.name for each in lacking if "duration" not in each.model_fields_set]:
        yield Problem(
            ("scenario", "trace", "durations"),
            f"The trace has no durations for {listed(names)}, so each job takes 1 s. Give a time or a distribution.",
        )


def advise_setup(setup: Setup) -> Iterator[Problem]:
    for queue, rules in enumerate(setup.rules):
        view = _QueueView(setup, queue)
        for check in (_lease_clashes, _idle_settings, _batch_clashes, _retry_clashes):
            for (table, *keys), message in check(view, rules):
                yield Problem((*setup.rules_path(queue, table), *keys), message)
    if setup.policy.breaker and all(index is None for index in setup.world.dependency_of_type):
        yield Problem((*setup.path, "breaker"), "the breaker does nothing: no job type calls a dependency. Name one.")


class _QueueView:
    """The jobs that come to one queue and the pools that serve it."""

    def __init__(self, setup: Setup, queue: int) -> None:
        self.world = setup.world
        self.breaker_holds = setup.breaker_holds
        self.types = setup.types_of_queue[queue]
        self.job_types = [self.world.job_types[index] for index in self.types]
        self.pools = [pool for pool, served in zip(setup.pools, setup.queues_of_pool, strict=True) if queue in served]

    def _longest_job(self, index: int) -> float:
        world, job_type = self.world, self.world.job_types[index]
        recorded = world.trace.longest(job_type.name) if world.trace else None
        if recorded is not None and not world.draws_durations(index):
            return recorded
        return max(duration_quantile(job_type.duration, LONGEST_SHARE), recorded or 0)

    def longest_attempt(self, rules: QueueRules) -> float:
        longest = max(map(self._longest_job, self.types))
        if rules.batch:
            longest = max(longest, rules.batch.size * max(duration_quantile(t.duration, 0.5) for t in self.job_types))
        longest = max(longest / pool.speed + pool.overhead for pool in self.pools)
        return min(longest, rules.timeout or longest)


def _lease_clashes(view: _QueueView, rules: QueueRules) -> Iterator[Clash]:
    delivery, retry = rules.delivery, rules.retry
    if delivery.lease is None:
        if any(pool.bad_workers for pool in view.pools):
            yield ("delivery", "lease"), "jobs that a bad worker takes never come back. Set a lease."
        return
    lease = delivery.lease.max if isinstance(delivery.lease, AdaptiveLease) else delivery.lease
    if delivery.heartbeat and delivery.heartbeat <= lease:
        return
    shown = show_time(lease)
    if delivery.heartbeat:
        yield ("delivery", "heartbeat"), f"the lease ({shown}) ends before the first heartbeat. Beat more often."
    if delivery.ack == "late" and (longest := view.longest_attempt(rules)) > lease:
        yield (
            ("delivery", "lease"),
            f"the lease ({shown}) is shorter than the longest jobs (about {show_time(longest)}), so they will run "
            "twice. Lengthen the lease, add a heartbeat, or set a timeout below it.",
        )
    held = [wait.high for wait in retry_schedule(retry, MOST_RETRIES_EXAMINED)] if retry.waits_in != "queue" else []
    held += [each.delay for each in view.job_types] if retry.waits_in == "worker" else []
    if max(held, default=0) > lease:
        yield (
            ("retry", "waits_in"),
            f"a worker holds a countdown or retry for up to {show_time(max(held))}, but the lease is {shown}, so the "
            "job is delivered again and every copy runs. Lengthen the lease, or keep the waits below it.",
        )


def _idle_settings(view: _QueueView, rules: QueueRules) -> Iterator[Clash]:
    delivery = rules.delivery
    if delivery.heartbeat and delivery.lease is None:
        yield ("delivery", "heartbeat"), "the heartbeat has no lease to renew. Set a lease."
    if delivery.eject_for and not delivery.eject_after:
        yield ("delivery", "eject_for"), "no worker is ever ejected. Set eject_after too."
    if rules.limits.burst > 1 and rules.limits.rate is None:
        yield ("limits", "burst"), "the burst has no rate limit to apply to. Set limits.rate."
    asks_for_priority = rules.order == "priority" and "order" in rules.model_fields_set
    if asks_for_priority and len({each.priority for each in view.job_types}) == 1:
        yield ("order",), "all jobs in a queue have the same priority, so it runs as fifo. Set the types' priorities."
    hangs = any(each.hang_rate or (each.poison_rate and each.poison_effect == "hang") for each in view.job_types)
    if hangs and rules.timeout is None:
        yield ("timeout",), "a job that hangs keeps its slot for good. Set a timeout."


def _batch_clashes(view: _QueueView, rules: QueueRules) -> Iterator[Clash]:
    if rules.batch is None:
        return
    size, limits = rules.batch.size, rules.limits
    room = rules.delivery.prefetch * min(pool.concurrency for pool in view.pools)
    if 0 < room < size:
        yield (
            ("batch", "size"),
            f"a batch of {size:,} never fills, because a worker holds at most {counted(room, 'job')} (prefetch × "
            "concurrency). Raise the prefetch or lower the size.",
        )
    elif (allowed := min(limits.concurrency or size, limits.burst if limits.rate else size)) < size:
        yield (
            ("batch", "size"),
            f"the limits let at most {counted(allowed, 'job')} start together, so a batch of {size:,} never fills. "
            "Raise limits.burst or limits.concurrency, or lower the size.",
        )
    if rules.batch.flush == "full" and size > 1:
        yield (
            ("batch", "flush"),
            f'flush "full" strands up to {counted(size - 1, "job")} whenever arrivals stop or thin out. '
            'Use "linger" with a wait.',
        )


def _retry_clashes(view: _QueueView, rules: QueueRules) -> Iterator[Clash]:
    world, retry, delivery = view.world, rules.retry, rules.delivery
    called = {world.dependency_of_type[index] for index in view.types}
    outages = [
        (incident.duration, world.scenario.dependencies[dependency])
        for index, dependency in world.dependency_of_incident.items()
        if dependency in called
        and isinstance(incident := world.scenario.incidents[index], Outage)
        and (incident.effect == "error" or rules.timeout)
    ]
    if not outages or retry.max_attempts == "unlimited" or retry.max_attempts > MOST_RETRIES_EXAMINED:
        return
    if view.breaker_holds:
        return
    lease = delivery.lease.min if isinstance(delivery.lease, AdaptiveLease) else delivery.lease
    lasts, dependency = max(outages, key=lambda outage: outage[0])
    waits = {
        "retry": sum((wait.low + wait.high) / 2 for wait in retry_schedule(retry, MOST_RETRIES_EXAMINED)),
        "lease": (retry.max_attempts - 1) * (lease or 0),
    }.get(delivery.on.error, 0)
    if (tried := waits + dependency.fail_after * (retry.max_attempts - 1)) < lasts:
        yield (
            ("retry", "max_attempts"),
            f"retries give up after about {show_time(tried)}, but the outage of {dependency.name} lasts "
            f"{show_time(lasts)}, so jobs that meet it early die. Allow more attempts, wait longer, or add a breaker.",
        )
