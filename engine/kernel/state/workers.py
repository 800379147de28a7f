"""Pools, workers, and the ways in which they fetch."""

from engine.kernel.codes import NEVER, NONE, UNLIMITED
from engine.kernel.state.fields import Int8, Int16, Int32, row, unset
from engine.kernel.state.run import BitSet


@row
class Pool:
    salt: int = 0
    concurrency: int = 0
    overhead_us: int = 0
    restart_us: int = 0
    bad_workers: int = 0
    recycle_after: int = 0  # If 0, never.
    recycles_slots: bool = False
    slot_restart_us: int = 0
    timeout_restart_us: int = 0
    pace_us: int = 0  # The longest of its queues'.
    price: float = 0  # Of a worker, or
    use_price: float = 0  # of a busy slot.
    speed: float = 1
    stretch: float = 1  # What durations are multiplied by: its slowdowns over its speed.
    incidents: int = NONE  # The first in `s.incident_ring` of the slowdowns going on.

    first_worker: int = 0
    worker_rows: int = 0
    vacant: BitSet = unset()
    initial_workers: int = 0
    members: int = 0  # Workers that are not leaving. `s.members` lists them, oldest first.
    provisioned: int = 0  # With those that are.
    turn: int = 0  # The place after the worker last served.
    prefetched: int = 0
    # If it serves partitions.
    first_owner: int = NONE  # In `s.limits`.
    group_size: int = 0  # `s.group_members` lists the workers that share them.
    session_us: int = 0
    changed_us: int = -NEVER  # When the group last changed.
    # Kept only for autoscalers.
    running: int = 0
    busy: int = 0
    busy_area: float = 0
    accrued_us: int = 0

    first_consumer: int = 0
    end_consumer: int = 0
    first_offset: int = 0  # In `s.consumer_offsets`.
    queue_bits: int = 0  # All its queues.
    first_served: int = 0  # Its queues, in order of precedence, in `s.served_queues`.
    served_count: int = 0
    first_rank: int = NONE  # Each queue's precedence in `s.queue_ranks`, or NONE if it follows the queues' indexes.
    max_weight: float = 1
    draws: int = 0  # How often it has drawn among its queues.
    queue_turn: int = 0  # The index after that of the queue last served.
    first_offer: int = NONE  # Queues that it is the next to be offered.


@row
class Consumer:
    """How a pool's workers fetch from those of its queues that have one fetch mode."""

    index: int = 0
    pool: int = 0
    fetch_mode: int = 0
    prefetch: int = 0  # The most deliveries that a worker holds unstarted.
    first_count: int = 0  # How many each does hold, in `s.prefetch_counts`.
    has_partitions: bool = False
    holds_limited: bool = False  # With no prefetch, a job that waits for its worker's limit takes up a slot.
    limit: int = NONE  # The concurrency of each worker, if it fetches nothing while at it.
    queue_bits: int = 0  # Its queues.
    with_room: BitSet = unset()  # The pool's workers that would take a job now.
    suspended: bool = True  # Dispatch found no worker that would take a job, and none has come since.

    requests_each: int = 0  # The most that a worker has in line. If 0, workers take turns.
    first_request: int = 0
    first_line: int = 0  # In `s.request_lines`.
    filled_lines: int = 0  # A bit for each.
    poll_us: int = 0
    first_poller: int = 0
    first_level: int = NONE  # In `s.poll_levels`, if its polls back off.
    next_look_us: int = NEVER  # No poller that is backing off looks before this.
    sleepers: int = 0
    first_root: int = 0
    arc_shift: int = 0
    filled_arcs: BitSet = unset()  # Those that have sleepers.
    has_awake: bool = False
    next_awake: int = NONE
    wake_us: int = NONE


@row
class Poller:
    """One worker at one polling consumer."""

    asleep_us: int = NONE  # Since when it has found nothing, at its present interval.
    phase_us: int = 0  # Where in the poll interval it looks.
    halvings: int = 0  # Of that interval, since it had a job lately.


@row
class Request:
    """A worker's, or one of its slots', for a job."""

    place: Int32 = 0  # The worker's, in its pool.
    line: Int32 = 0


@row
class Worker:
    pool: Int32 = 0
    busy: Int32 = 0
    hung: Int32 = 0
    resting: Int32 = 0  # Slots that are restarting, or waiting for their next poll.
    silences: Int32 = 0  # Deliveries in a row that it did not acknowledge.
    deliveries: Int32 = NONE  # The first in `s.worker_ring`.
    buffers: Int32 = NONE  # The first in `s.buffer_ring` of its active prefetch buffers.
    state: Int8 = 0
    bad: bool = False  # It never acknowledges.
    draining: bool = False  # For a deploy.
    is_member: bool = False  # Of its pool's consumer group.
    is_overdue: bool = False
    recycling: bool = False
    leaving: bool = False  # For good.
    cut: bool = False  # Off from the broker.
    ejected: bool = False
    sweeps: bool = False
    attempts: int = 0  # Towards its recycling.
    up_us: int = NONE
    grace_us: int = NONE  # When a deploy stops it,
    kill_us: int = NONE  # and when a scale-down does.
    cut_since_us: int = NONE
    blocked_since_us: int = 0  # By an attempt, so that it sends no heartbeat.
    blocked_until_us: int = 0
    session_end_us: int = NONE
    heal_us: int = NONE
    readmit_us: int = NONE
    # For `limit_timers`.
    awake_us: int = 0
    timers: Int32 = 0
    overdue_timers: Int32 = 0
    timed_meter: Int32 = NONE


@row
class PrefetchBuffer:
    """The deliveries of one subqueue that one worker holds and has not started."""

    rank: int = 0  # Of its first delivery.
    oldest_us: int = 0
    made_us: int = 0
    wake_us: int = NONE  # When a WAKE_BUFFER event comes for this row. It outlives the buffer.
    worker: Int32 = 0
    subqueue: Int32 = 0
    first: Int32 = NONE  # In `s.batch_ring`.
    count: Int32 = 0
    counter: Int32 = 0  # Its row in `s.prefetch_counts`.
    next: Int32 = NONE  # In its chain of `s.buffer_index`.
    blocked_on: Int32 = NONE  # The subqueue or the meter whose list it waits in.
    queue: Int16 = 0
    state: Int8 = 0


@row
class Dispatch:
    """What has changed since jobs were last handed out. Fields that end in `_bits` name flat sets in `s.bits`."""

    queue_words: int = 0  # How many words a set of queues takes,
    consumer_words: int = 0  # and one of consumers.
    fetchable: int = 0  # How many queues are.
    fetchable_bits: int = 0
    candidate_bits: int = 0  # The queues among which one pool is choosing.
    available_bits: int = 0  # Consumers that may have room.
    pending_bits: int = 0  # Consumers whose pool is to look for jobs.
    first_offer: int = NONE  # Queues that have become fetchable.
    first_awake: int = NONE  # Polling consumers with workers that have room and are not asleep.
    dirty: BitSet = unset()  # Workers that are to try their prefetch buffers.
    woken: BitSet = unset()  # Subqueues whose blocked prefetch buffers may be able to go on,
    first_woken: int = NONE  # and the first such meter.
    last_rank: int = 0
    request_tick_us: int = 0  # If 0, requests never time out.
    last_line: int = 0  # That which a new request joins,
    last_line_until_us: int = 0  # until the next tick.
    index_mask: int = 0  # One less than the size of `s.buffer_index`.


@row
class RecentSizes:
    """The sizes wanted in a window that can still be its highest, which therefore fall. A circular queue."""

    window_us: int = 0
    start: int = 0  # Of its rows in `s.desired_sizes`.
    rows: int = 0
    first: int = 0
    count: int = 0


@row
class Autoscaler:
    highest: RecentSizes
    lowest: RecentSizes  # Of the sizes negated.
    index: int = 0
    pool: int = 0
    min_workers: int = 0
    max_workers: int = 0
    signal: int = 0
    target: float = 0
    tolerance: float = 0
    interval_us: int = 0
    has_random_phase: bool = False
    startup_us: int = 0
    grace_us: int = 0
    # It grows to at most the largest of: N + step_up, N × growth, and min_reach.
    step_up: int = UNLIMITED
    growth: int = 0
    min_reach: int = 0
    step_down: int = UNLIMITED
    follows_peak: bool = False  # It also grows towards the highest size that it recently wanted.
    recalls_start: bool = False  # The pool's first size counts as wanted at time 0.
    poll_us: int = 0  # Unless 0, polls so far apart take it to and from zero.
    cooldown_us: int = 0
    next_sharer: int = 0  # In the circle of those that share `max_workers`.

    tick_us: int = NEVER  # The next tick that is an event.
    is_idle: bool = False
    activity: int = NONE  # The events, other than autoscalers' own, up to its last tick,
    quiet_us: int = 0  # and the first tick that saw so many.
    busy_area: float = 0  # The pool's, at the last interval's end.
    is_active: bool = False  # The last poll saw work.
    active_us: int = 0


@row
class DesiredSize:
    workers: int = 0
    last_us: int = 0  # The last tick that asked for so many.
