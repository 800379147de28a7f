"""Free slots picking jobs: those that their worker holds first, and then the broker's."""

from tests.engine.reference import attempts, broker, draws, keys, leases, limits, lines, partitions, workers
from tests.engine.reference.world import Copy, us


def _fill_slots(world, worker):
    for copy in list(worker.held):
        if worker.free_slots <= 0 or worker.is_stopping:
            return
        awaited = limits.waited_for(world, copy.queue, copy.job, attempts.AT_START)
        if (worker, awaited) in world.held_back:
            continue
        if not limits.have_room(world, awaited, copy.job, worker):
            world.held_back.append((worker, awaited))
            continue
        worker.held.remove(copy)
        worker.next_poll = None
        if broker.is_too_old(world, copy.job, copy.rules):
            broker.drop(world, copy)
        else:
            attempts.start(world, copy)
        line_up(world, [worker])


def _start_held(world):
    """The worker that has waited longest for a limit goes first."""
    for worker, awaited in (line := world.held_back)[:]:
        if not any(
            limits.waited_for(world, each.queue, each.job, attempts.AT_START) == awaited for each in worker.held
        ):
            line.remove((worker, awaited))
    while entry := next((each for each in line if limits.have_room(world, each[1], None, each[0])), None):
        line.remove(entry)
        _fill_slots(world, entry[0])
    for worker in world.workers:
        _fill_slots(world, worker)


def end_countdown(world):
    due = [copy for worker in world.workers for copy in worker.counting_down if copy.not_before == world.now]
    due = [copy for copy in due if not copy.worker.is_stopping]
    for copy in sorted(due, key=lambda copy: copy.job.number):
        if copy.rules.retry.when_due == "requeue" and not copy.worker.cut:
            workers.hand_back(world, copy)
        else:
            copy.worker.counting_down.remove(copy)
            copy.worker.held.append(copy)
            copy.worker.next_poll = None
    return bool(due)


def _at_oban_limit(world, worker, queue):
    """Whether the worker has as many of the queue's jobs as a concurrency that they all share allows it."""
    found = [limits.limits_of_type(world, queue, name) for name in world.types_of[queue]]
    shared = [each for each in found[0] if (each.kind, each.per) == ("concurrency", "worker")]
    if not shared or not all(shared[0] in each for each in found):
        return False
    if any(world.policy.rules_for(queue, name).limits.throttled != "wait" for name in world.types_of[queue]):
        return False
    return sum(copy.queue == queue for copy in worker.running + worker.held) >= shared[0].size[0]


def _has_room(world, worker, queue):
    if not worker.is_fetching:
        return False
    if prefetch := world.policy.delivery.prefetch:
        return len(worker.held) < prefetch * worker.pool.spec.concurrency
    in_slots = sum(bool(limits.waited_for(world, copy.queue, copy.job, ["worker"])) for copy in worker.held)
    return in_slots < worker.free_slots and not _at_oban_limit(world, worker, queue)


def _has_any_room(world, worker):
    return any(_has_room(world, worker, queue) for queue in worker.pool.queues)


def line_up(world, changed):
    for worker in changed if lines.are_used(world) else ():
        lines.follow(world, worker, _has_any_room(world, worker))


def _passes_limits(world, job):
    """A job waits in the broker for a limit by key and, with no prefetch, for the fleet's."""
    scopes = ["key"] if world.policy.delivery.prefetch else ["key", "fleet"]
    return limits.have_room(world, limits.waited_for(world, job.queue, job, scopes), job, None)


def _deliver(world, worker, job):
    copy = Copy(job, worker, job.queue, job.rules, world.now, not_before=job.not_before)
    limits.take_tokens(world, limits.waited_for(world, job.queue, job, ["key"]), job, worker)
    leases.grant(world, copy)
    worker.pool.turn, worker.next_poll = worker.pool.places.index(worker) + 1, None
    worker.haste = 128 if world.policy.platform.poll_backoff else 1
    is_passing = not (world.policy.delivery.prefetch and (worker.held or worker.free_slots <= 0))
    if job.not_before > world.now:
        worker.counting_down.append(copy)
    elif is_passing and limits.have_room(
        world, limits.waited_for(world, job.queue, job, attempts.AT_START), job, worker
    ):
        attempts.start(world, copy)
    else:
        worker.held.append(copy)
    line_up(world, [worker])


def _from(items, first):
    return items[first:] + items[:first]


def _worker_for(world, pool, takers):
    if lines.are_used(world):
        return lines.serve_first(pool)
    return next(worker for worker in _from(pool.places, pool.turn) if worker in takers)


def _queues_in_order(world, pool):
    if world.policy.platform.queue_choice == "precedence":
        return pool.queues
    return [queue for queue in _from(world.queues, pool.queue_turn) if queue in pool.queues]


def _fetch_one(world, pool):
    partitions.update_groups(world)
    looking = [worker for worker in pool.workers if worker.next_poll in (None, world.now)]
    for queue in _queues_in_order(world, pool):
        ready = broker.ready(world, queue)
        takers = [worker for worker in looking if ready and _has_room(world, worker, queue)]
        jobs = [job for job in ready if takers and keys.is_next_in_sequence(world, job)]
        jobs = [job for job in jobs if partitions.takers_of(world, pool, job, takers) and _passes_limits(world, job)]
        if not jobs:
            continue
        job = broker.first_in_order(world, queue, jobs)
        broker.take(world, job)
        pool.queue_turn = world.queues.index(queue) + 1
        if broker.is_too_old(world, job, job.rules):
            broker.conclude(world, job, "dropped")
        else:
            _deliver(world, _worker_for(world, pool, partitions.takers_of(world, pool, job, takers)), job)
        return True
    return False


def pick(world):
    has_fetched = True
    while has_fetched:
        _start_held(world)
        has_fetched = False
        for pool in () if world.during("stall") else world.pools:
            while _fetch_one(world, pool):
                has_fetched = True


def go_to_sleep(world):
    """Polling workers that still have room have found nothing."""
    if poll := us(world.policy.delivery.poll):
        for worker in world.workers:
            if worker.next_poll in (None, world.now):
                worker.looked_at = world.now
                if world.policy.platform.poll_backoff and world.now == 0 and worker.haste == 1:
                    worker.looked_at = draws.last_look_before_the_run(world, worker, poll)
                worker.next_poll = worker.looked_at + poll // worker.haste if _has_any_room(world, worker) else None
