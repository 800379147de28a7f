"""Partitions, and the group of workers that share them."""

from tests.engine.reference import draws
from tests.engine.reference.world import NEVER, us


def partition_of(world, job):
    pool = next(pool for pool in world.pools if job.queue in pool.queues)
    count = job.rules.partitions.count or max(len(pool.places) // 2 * pool.spec.concurrency, 1)
    return draws.partition_of(world, job, count)


def takers_of(world, pool, job, workers):
    """Those of the workers to which the job may go."""
    if not job.rules.partitions:
        return workers
    group = [worker for worker in pool.places if worker.is_member]
    if not group or world.now < pool.changed_at + us(job.rules.partitions.rebalance):
        return []
    return [worker for worker in workers if worker is group[partition_of(world, job) % len(group)]]


def _follow(world, worker, session):
    is_active = worker.is_fetching and not worker.is_overdue
    is_missing = (worker.state == "down" or worker.cut) and not worker.leaving
    if worker.is_member and is_missing and min(worker.session_end, world.now + session) > world.now:
        worker.session_end = min(worker.session_end, world.now + session)
    elif is_active != worker.is_member or worker.session_end != NEVER:
        worker.is_member, worker.session_end, worker.pool.changed_at = is_active, NEVER, world.now


def update_groups(world):
    for pool in world.pools:
        if split := [world.rules[queue] for queue in pool.queues if world.rules[queue].partitions]:
            for worker in pool.places:
                _follow(world, worker, max(us(rules.delivery.lease or 0) for rules in split))
