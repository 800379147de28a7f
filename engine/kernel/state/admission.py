"""Limits, their meters, and each job's ties to them."""

from engine.kernel.codes import NEVER, NONE
from engine.kernel.state.broker import PriorityBucket
from engine.kernel.state.fields import Int32, row


@row
class Limit:
    """A rule that is kept for each member of a scope, in a Meter."""

    kind: int = 0
    scope: int = 0
    fixed_meters: int = 0  # So many members, from 0, have a row for good. If 0, they have one while they need it.
    meter: int = NONE  # The first of those.
    capacity: float = 0
    per_us: float = 0  # What a token bucket gains.
    is_backdated: bool = False  # A job takes its token as of when its worker had it, and then waits for a slot.
    sleep_us: int = 0  # Of a worker that has fallen behind with its timers.
    period_us: int = NEVER  # A window's length, a unique key's ttl, or the pause after a rebalance.
    queue: int = NONE  # That which it holds back as a whole, or whose rounds it counts.
    twin: int = NONE  # For a concurrency, the rate that exactly the same jobs count against.
    order: int = 0  # Of the jobs that are parked on it.
    has_one_dependency: bool = False  # All its jobs call the same.
    partitions: int = 0
    # For the owners of a queue's partitions.
    owned_queue: int = NONE
    pool: int = 0
    consumer: int = 0
    next_owner: int = NONE  # Of the same pool.
    # For unique jobs.
    held_until: int = 0
    keeps_last: bool = False
    parked: int = 0  # The jobs that it holds back in the broker, for replay.


@row
class Meter:
    """The state of one limit for one worker, key or partition. Only those that differ from a new one need a row."""

    level: float = 0  # What is left of the capacity.
    mark: int = 0  # When a bucket was last filled, when a window or a hold ends, or a round.
    member: int = 0
    wake_us: int = NONE
    parked: PriorityBucket
    limit: Int32 = NONE
    next: Int32 = NONE  # In its chain of `s.meter_index`.
    job: Int32 = NONE  # The first of its sequence or line, or the holder of a unique key.
    first_blocked: Int32 = NONE  # The prefetch buffers that wait for it.
    next_woken: Int32 = NONE
    seen: Int32 = 0  # The low bits of the time when it was last looked up.


@row
class JobMeters:
    """A job's key, and the rows of `s.meters` that it has to do with."""

    key: int = NONE
    round: int = 0  # Under fair order among keys, or among types that are parked.
    asked_us: int = 0  # When it arrived or, if it replaced others, when the first of those did.
    history: Int32 = NONE  # The sequence that tells whether it is done out of order.
    sequence: Int32 = NONE  # The one in which it waits for its turn.
    unique: Int32 = NONE
    parked_on: Int32 = NONE  # NONE if it is parked for its sequence.
    parked_for: Int32 = NONE  # The row of `s.limits` that counts it as parked.
    released_from: Int32 = NONE
    line: Int32 = NONE  # That of which it is the first.
    key_slot: Int32 = NONE  # The concurrency that its current delivery holds.
    was_parked: bool = False  # Since it last became ready.
