"""The clock, and the order within an instant."""

from tests.engine.reference import (
    attempts,
    broker,
    incidents,
    leases,
    lines,
    partitions,
    picking,
    scalers,
    workers,
    workflows,
)
from tests.engine.reference.sweeps import Sweeps
from tests.engine.reference.world import NEVER, us

# Each does one thing that is due and says so, and then the list starts again from the top.
STEPS = (
    partitions.update_groups,
    lambda world: world.sweeps.follow_workers(),
    workers.exit_idle,
    attempts.end_one,
    attempts.hand_out_connection,
    attempts.end_connection_wait,
    leases.hear_workers,
    leases.end_lease,
    workers.follow_timers,
    incidents.begin_one,
    picking.end_countdown,
    broker.make_ready,
    workflows.send_job,
    broker.arrive,
    scalers.scale,
)


def _do_what_is_due(world):
    was_any = False
    while any(step(world) for step in STEPS):
        was_any = True
        picking.line_up(world, world.workers)
    return was_any


def _live_instant(world):
    _do_what_is_due(world)
    picking.pick(world)
    while _do_what_is_due(world) or broker.shed_surplus(world):
        picking.pick(world)
    picking.go_to_sleep(world)
    world.sizes.append((world.now, [len(pool.workers) for pool in world.pools]))
    if world.now >= world.warmup:
        world.counts["backlog_max"] = max(world.counts["backlog_max"], sum(job.end is None for job in world.jobs))


def _times(world):
    yield from (job.arrival for job in world.coming[:1])
    yield from (job.due for job in world.jobs)
    yield from (copy.expires for copy in world.current)
    yield from world.sweeps.next.values()
    yield from (meter.admits_at(world.now) for meter in world.meters.values())
    yield from (limit for line in world.callers.values() for _, limit in line)
    for incident in world.scenario.incidents:
        yield from (us(incident.at), us(incident.at + (getattr(incident, "duration", 0) or 0)))
    for scaler in world.scalers:
        yield from (scaler.next_tick, scaler.next_poll)
    for pool in world.pools:
        yield from (pool.changed_at + us(each.partitions.rebalance) for each in world.rules.values() if each.partitions)
        for worker in pool.places:
            yield from (worker.up_at, worker.cut_until, worker.restart_by, worker.leave_by, worker.next_poll or 0)
            yield from (*worker.resting, worker.session_end)
            for copy in worker.copies:
                yield from (copy.end, copy.next_beat, copy.not_before)


def _move_clock(world, time):
    lines.tick_until(world, time)
    for pool in world.pools:
        for worker in pool.workers:
            if worker.next_poll and worker.looked_at == world.now:
                world.count("empty_polls")
            if worker.next_poll == time:
                worker.haste = max(worker.haste // 2, 1)
            pool.busy_time += len(worker.running) * (time - world.now)
    world.now = time


def is_at_rest(world):
    return (
        not world.coming and all(job.end is not None for job in world.jobs) and not any(w.copies for w in world.workers)
    )


def run(world, scaler_rules, mean_work, horizon, more_would_arrive):
    """Heartbeats, polls and ticks go on for ever, so a run with a job that never ends stops at the `horizon`."""
    for index, pool in enumerate(world.pools):
        resizes = [each for each in world.incidents if each.kind == "resize" and each.pool == pool.spec.name]
        sizes = [pool.spec.workers] + [each.workers for each in resizes]
        if index in scaler_rules:
            world.scalers.append(scalers.Scaler(world, pool, scaler_rules[index], mean_work))
            sizes.append(scaler_rules[index].max)
        workers.open_pool(world, pool, max(sizes))
    world.sweeps = Sweeps(world)
    picking.line_up(world, world.workers)
    lines.stagger(world)
    while True:
        _live_instant(world)
        world.sweeps.move_on()
        following = min((time for time in _times(world) if time > world.now), default=NEVER)
        if following > min(us(world.scenario.until), horizon) or (is_at_rest(world) and not more_would_arrive):
            return
        _move_clock(world, following)
