"""An attempt from its start to its end: past the limits, through its call, to its own fate."""

import math

from tests.engine.reference import broker, dependencies, draws, leases, limits, workers
from tests.engine.reference.world import NEVER, us

AT_START = ("fleet", "worker")


def _own_fate(world, job, attempt):
    kind = job.type

    def happens(chance, purpose, index=attempt):
        return draws.luck(job.seed, purpose, index) < chance

    if attempt <= job.failures:
        return "error"
    if happens(kind.poison_rate, draws.POISON, 0):
        return kind.poison_effect
    if happens(kind.crash_rate, draws.CRASH):
        return "crash"
    if happens(kind.hang_rate, draws.HANG):
        return "hang"
    if kind.fault_duration is None:
        return "error" if happens(kind.fail_rate, draws.FAILURE) else "success"
    clears = job.start + draws.drawn_us(kind.fault_duration, job.seed, draws.FAULT_DURATION)
    return "error" if happens(kind.fail_rate, draws.FAILURE, 0) and world.now < clears else "success"


def _end_at(copy, time, cause):
    timeout = copy.start + us(copy.rules.timeout)
    copy.end, copy.cause = (timeout, "timeout") if time > timeout else (time, cause)


def _work(world, copy):
    job, begin, cause = copy.job, world.now + us(copy.worker.pool.spec.overhead), copy.cause
    crash_point = int(draws.luck(job.seed, draws.CRASH_POINT, job.attempts) * copy.takes)
    end = begin + {"hang": NEVER, "crash": crash_point}.get(cause, copy.takes)
    copy.blocks = draws.luck(job.seed, draws.BLOCKING, job.attempts) < job.type.blocking_rate
    _end_at(copy, max(end, copy.not_over_before), cause)


def _judge(world, copy):
    """Settles its own fate, and how long that takes."""
    job, pool, called = copy.job, copy.worker.pool.spec, dependencies.spec_of(world, copy.job)
    slowdown = math.prod(each.factor for each in world.during("slowdown") if each.pool == pool.name)
    copy.cause, copy.takes = _own_fate(world, job, job.attempts), int(job.duration * (slowdown / pool.speed) + 0.5)
    if called and called.overload == "wait" and (world.callers[called.name] or dependencies.is_full(world, called)):
        world.callers[called.name].append((copy, world.now + min(us(called.wait), us(copy.rules.timeout))))
    else:
        _connect(world, copy)


def _connect(world, copy):
    called = dependencies.spec_of(world, copy.job)
    is_served = called and not dependencies.is_refused(world, called, copy)
    if is_served:
        copy.takes = int(copy.takes * dependencies.slowdown(world, called) + 0.5)
        rest = world.now + us(copy.worker.pool.spec.overhead) + copy.takes
        copy.rest_of_call = rest if called.overload == "slow" else 0
    if is_served or (called and called.overload == "wait"):
        world.calls[called.name].append(copy)
    _work(world, copy)


def _ask_limits(world, copy):
    job, spec = copy.job, copy.rules.limits
    asked = limits.limits_of(world, copy.queue, job, AT_START + ("key",) * (spec.throttled != "wait"))
    if limits.have_room(world, asked, job, copy.worker):
        limits.take_tokens(
            world,
            asked,
            job,
            copy.worker,
            max(copy.delivered, copy.not_before) if copy.rules.limits.throttled == "wait" else None,
        )
        copy.admitted, copy.refused_by, copy.start, copy.end = True, [], world.now, NEVER
        _judge(world, copy)
    else:
        copy.refused_by = [(meter, 1) for meter in limits.meters_of(world, asked, job, copy.worker)]
        copy.end, copy.cause = world.now + us(spec.fail_after), "dropped" if spec.throttled == "drop" else "error"


def _asks_again(world, copy):
    spec = copy.rules.limits
    if copy.admitted or not spec.retry_for:
        return False
    if spec.retry_for == "lease":
        return broker.is_leased(copy) and world.now + us(spec.fail_after) <= copy.delivered + us(
            copy.rules.delivery.lease
        )
    return world.now + us(spec.fail_after) <= copy.start + us(spec.retry_for)


def start(world, copy):
    job, worker = copy.job, copy.worker
    job.attempts += 1
    job.start = world.now if job.start is None else job.start
    if job.succeeded or any(other.job is job for other in world.running):
        world.count("duplicates", job)
    copy.start = world.now
    leases.acknowledge_early(world, copy)
    worker.running.append(copy)
    _ask_limits(world, copy)
    workers.count_attempt(world, copy)


def hand_out_connection(world):
    for called in world.scenario.dependencies:
        line = world.callers[called.name]
        line[:] = [(copy, limit) for copy, limit in line if copy in copy.worker.running]
        if line and not dependencies.is_full(world, called):
            _connect(world, line.pop(0)[0])
            return True
    return False


def end_connection_wait(world):
    ending = [(each, line) for line in world.callers.values() for each in line if each[1] == world.now]
    if ending:
        (copy, limit), line = min(ending, key=lambda pair: pair[0][0].job.number)
        line.remove((copy, limit))
        is_refused = world.now == copy.start + us(dependencies.spec_of(world, copy.job).wait)
        copy.end, copy.cause = world.now, "error" if is_refused else "timeout"
        copy.refused_by = []
    return bool(ending)


def finish(world, copy):
    worker, job = copy.worker, copy.job
    worker.running.remove(copy)
    worker.next_poll, worker.is_overdue = None, False
    job.succeeded |= copy.cause == "success"
    if copy.cause == "timeout":
        world.count("timeouts", job)
        copy.call_end = copy.rest_of_call
    if worker.cut:
        worker.unheard.append(copy)
    else:
        broker.hear(world, copy)
    workers.rest_slot(world, copy)


def end_one(world):
    ending = [copy for copy in world.running if copy.end == world.now]
    if not ending:
        return False
    copy = min(ending, key=lambda copy: (copy.cause == "crash", copy.job.number))
    if copy.cause == "crash":
        workers.crash(world, copy.worker)
    elif _asks_again(world, copy):
        _ask_limits(world, copy)
    else:
        finish(world, copy)
    return True
