"""Leases, and the heartbeats and acknowledgements that reach the broker."""

from tests.engine.reference import broker
from tests.engine.reference.world import NEVER, us


def _renew(world, copy):
    """A heartbeat that is heard late counts from then, but never for more than the last one that is sent would."""
    delivery = copy.rules.delivery
    copy.expires = min(world.now, _last_beat(copy)) + us(delivery.lease)


def _last_beat(copy):
    delivery = copy.rules.delivery
    if not (delivery.lease and delivery.heartbeat and delivery.heartbeat <= delivery.lease):
        return copy.delivered
    if delivery.renew_for is None:
        return NEVER
    return copy.delivered + us(delivery.renew_for) // us(delivery.heartbeat) * us(delivery.heartbeat)


def _plan_beat(world, copy):
    time = world.now + us(copy.rules.delivery.heartbeat)
    copy.next_beat = time if time <= _last_beat(copy) else NEVER


def grant(world, copy):
    world.current.append(copy)
    _renew(world, copy)
    _plan_beat(world, copy)


def acknowledge_early(world, copy):
    if copy.rules.delivery.ack == "early" and not (copy.worker.cut or copy.acknowledged):
        copy.acknowledged = True
        for newest in world.current:
            newest.is_spared |= newest.job is copy.job and newest.rules.delivery.late_ack == "accept"


def hear_workers(world):
    for worker in world.workers:
        for copy in worker.copies:
            if copy.next_beat == world.now:
                copy.beat_unheard = True
                _plan_beat(world, copy)
        if worker.cut and worker.cut_until == world.now:
            worker.cut = False
            for copy in worker.unheard:
                broker.hear(world, copy)
            worker.unheard.clear()
            for copy in worker.running:
                acknowledge_early(world, copy)
            return True
        is_silent = worker.cut or any(copy.blocks for copy in worker.running)
        for copy in [] if is_silent else worker.copies:
            if copy.beat_unheard:
                copy.beat_unheard = False
                _renew(world, copy)
    return False


def end_lease(world):
    ending = [copy for copy in world.current if copy.expires <= world.now and broker.is_leased(copy)]
    ending = [
        copy for copy in ending if world.sweeps.notice(copy) and not (copy.is_spared and copy in copy.worker.copies)
    ]
    if ending:
        copy = min(ending, key=lambda copy: copy.job.number)
        copy.worker.is_overdue |= bool(copy.rules.partitions) and copy in copy.worker.running
        broker.fail(world, copy, "expiry")
    return bool(ending)
