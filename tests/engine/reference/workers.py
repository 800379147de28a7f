"""Workers starting, stopping and dying."""

from tests.engine.reference import broker, draws, partitions
from tests.engine.reference.world import NEVER, Worker, us


def open_pool(world, pool, most):
    """It has room for as many leaving workers as its largest size."""
    pool.places = [Worker(pool) for _ in range(2 * most)]
    world.workers += pool.places
    for _ in range(pool.spec.workers):
        _add(world, pool, 0)
    delivery = world.policy.delivery
    for worker in pool.members:
        worker.is_member = True
        for slot in range(pool.spec.concurrency) if delivery.poll_when_busy else ():
            _rest(world, worker, draws.first_rest(world, worker, slot, us(delivery.poll)))


def _come_up(worker):
    worker.state, worker.up_at, worker.attempts, worker.next_poll = "up", NEVER, 0, None


def _rest(world, worker, until):
    if until > world.now:
        worker.resting.append(until)


def _add(world, pool, startup):
    vacant = [worker for worker in pool.places if worker.state == "vacant"]
    worker = (vacant or [worker for worker in pool.places if worker.leaving])[0]
    worker.leaving, worker.leave_by, worker.next_poll = False, NEVER, None
    pool.members.append(worker)
    if vacant and startup:
        worker.state, worker.up_at = "down", world.now + startup
    elif vacant:
        _come_up(worker)
    elif not worker.is_stopping:
        for copy in worker.held + worker.counting_down:
            hand_back(world, copy)
    world.sizes.append((world.now, [len(each.workers) for each in world.pools]))


def resize(world, pool, size, startup=0, grace=NEVER):
    if size != len(pool.members):
        world.count("scalings")
    while len(pool.members) < size:
        _add(world, pool, startup)
    while len(pool.members) > size:
        worker = pool.members.pop()
        worker.leaving, worker.leave_by = True, world.now + grace
        _wind_down(world, worker)


def restart(world, worker, grace=NEVER):
    if not worker.restarting:
        worker.restarting, worker.restart_by = True, world.now + grace
        _wind_down(world, worker)


def _take_from_worker(copy):
    worker = copy.worker
    for copies in (worker.running, worker.held, worker.counting_down, worker.unheard):
        if copy in copies:
            copies.remove(copy)


def hand_back(world, copy):
    _take_from_worker(copy)
    if not (copy.worker.cut and broker.is_leased(copy)) and broker.forget(world, copy):
        broker.requeue(copy, world.now)


def _lose(world, copy):
    _take_from_worker(copy)
    if copy.acknowledged:
        broker.drop(world, copy)
    else:
        broker.fail(world, copy, "crash")


def _wind_down(world, worker):
    partitions.update_groups(world)
    worker.next_poll = None
    for copy in worker.held + worker.counting_down:
        if copy.rules.delivery.release == "at_once":
            hand_back(world, copy)
    _exit_if_idle(world, worker)


def _exit(world, worker):
    worker.restarting, worker.restart_by, worker.leave_by = False, NEVER, NEVER
    worker.next_poll, worker.recycling, worker.is_overdue = None, False, False
    if worker.leaving:
        worker.state, worker.up_at, worker.leaving, worker.cut, worker.cut_until = "vacant", NEVER, False, False, 0
    else:
        worker.state, worker.up_at = "down", world.now + us(worker.pool.spec.restart)


def _exit_if_idle(world, worker):
    if not worker.is_stopping or worker.running or worker.unheard:
        return False
    for copy in worker.copies:
        hand_back(world, copy)
    _exit(world, worker)
    return True


def exit_idle(world):
    return any(_exit_if_idle(world, worker) for worker in world.workers)


def crash(world, worker):
    world.count("crashes")
    for copy in worker.copies:
        _lose(world, copy)
    _exit(world, worker)


def _end_grace(world, worker):
    if world.now == worker.leave_by and any(copy.rules.delivery.on.deploy == "crash" for copy in worker.copies):
        world.count("crashes")
    for copy in worker.copies:
        is_heard = not (worker.cut and broker.is_leased(copy))
        if copy.rules.delivery.on.deploy == "crash":
            _lose(world, copy)
        elif copy in worker.running and copy.rules.delivery.on.deploy == "error" and is_heard:
            _take_from_worker(copy)
            copy.cause = "dropped" if copy.cause == "dropped" else "error"
            broker.hear(world, copy)
        else:
            hand_back(world, copy)
    _exit(world, worker)


def follow_timers(world):
    for worker in world.workers:
        if world.now in worker.resting:
            worker.resting.remove(world.now)
            worker.next_poll = None
            return True
        if worker.up_at == world.now:
            _come_up(worker)
            return True
    for worker in world.workers:
        if world.now in (worker.restart_by, worker.leave_by):
            _end_grace(world, worker)
            return True
    return False


def count_attempt(world, copy):
    worker, every = copy.worker, copy.worker.pool.spec.recycle_after
    worker.attempts += 1
    if every and worker.attempts >= every and world.policy.platform.recycles == "worker":
        worker.recycling = True
        _wind_down(world, worker)


def rest_slot(world, copy):
    """The slot that an attempt has just left may not be of use at once."""
    delivery, worker, spec = copy.rules.delivery, copy.worker, copy.worker.pool.spec
    until = copy.start + us(delivery.poll) if delivery.poll_when_busy else 0
    if spec.recycle_after and worker.attempts >= spec.recycle_after and world.policy.platform.recycles == "slot":
        worker.attempts -= spec.recycle_after
        until = max(until, world.now + us(spec.restart if "restart" in spec.model_fields_set else 1))
    if copy.cause == "timeout" and delivery.on.timeout == "dead":
        until = max(until, world.now + us(world.policy.platform.timeout_restart))
    _rest(world, worker, until)
