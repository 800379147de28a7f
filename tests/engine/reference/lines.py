"""Workers and slots that wait in line for a job."""

from dataclasses import dataclass

from tests.engine.reference import draws

TICKS_OF_A_WAIT = 10


@dataclass(eq=False)
class Request:
    worker: object
    ticks_left: int = TICKS_OF_A_WAIT


def are_used(world):
    is_dealt_otherwise = world.policy.delivery.poll or any(rules.partitions for rules in world.rules.values())
    return world.policy.platform.worker_choice != "round_robin" and not is_dealt_otherwise


def follow(world, worker, has_room):
    """The worker asks for as many jobs as it has room for."""
    by_slot = world.policy.platform.worker_choice == "longest_waiting_slot" and not world.policy.delivery.prefetch
    wanted = has_room * (worker.free_slots if by_slot else 1)
    while len(worker.requests) < wanted:
        worker.requests.append(Request(worker))
        worker.pool.line.append(worker.requests[-1])
    while len(worker.requests) > wanted:
        worker.pool.line.remove(worker.requests.pop())


def serve_first(pool):
    request = pool.line.pop(0)
    own = request.worker.requests
    own[own.index(request)] = own[-1]  # This settles which slot a job that the worker holds would take.
    own.pop()
    return request.worker


def stagger(world):
    """At time 0 each worker has been waiting for a while."""
    for pool in world.pools if world.policy.platform.wait_timeout else ():
        for request in pool.line:
            request.ticks_left = draws.first_ticks(world, request.worker, TICKS_OF_A_WAIT)
        pool.line.sort(key=lambda request: request.ticks_left)


def tick_until(world, time):
    while world.policy.platform.wait_timeout and draws.tick(world, world.ticks, TICKS_OF_A_WAIT) <= time:
        world.ticks += 1
        for pool in world.pools:
            for request in list(pool.line):
                request.ticks_left -= 1
                if not request.ticks_left:
                    request.ticks_left = TICKS_OF_A_WAIT
                    pool.line.remove(request)
                    pool.line.append(request)
