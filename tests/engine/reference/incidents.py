"""Incidents that hit workers. Those that only last a while are looked up with `World.during`."""

from tests.engine.reference import workers
from tests.engine.reference.world import us


def _hit(world, incident, pool):
    present = pool.members + [worker for worker in pool.places if worker.leaving]
    up = [worker for worker in present if worker.state == "up"]
    if incident.kind == "resize":
        workers.resize(world, pool, incident.workers, grace=us(pool.spec.grace))
    elif incident.kind == "crash":
        for worker in up[: incident.count]:
            workers.crash(world, worker)
    elif incident.kind == "deploy":
        for worker in up:
            workers.restart(world, worker, us(pool.spec.grace if incident.grace is None else incident.grace))
    elif incident.kind == "partition" and incident.duration:
        for worker in present[: incident.count]:
            worker.cut, worker.next_poll = True, None
            worker.cut_until = max(worker.cut_until, world.now + us(incident.duration))


def begin_one(world):
    for place, incident in enumerate(world.incidents):
        if us(incident.at) == world.now:
            del world.incidents[place]
            for pool in world.pools:
                if pool.spec.name == getattr(incident, "pool", None):
                    _hit(world, incident, pool)
            return True
    return False
