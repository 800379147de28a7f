"""Pools, workers, and the ways in which they fetch."""

from engine.kernel.codes import NEVER, NONE
from engine.kernel.state.fields import Int8, Int16, Int32, row, unset
from engine.kernel.state.run import BitSet


@row
class Pool:
    salt: int = 0
    concurrency: int = 0
    overhead_us: int = 0
    restart_us: int = 0
    bad_workers: int = 0
    speed: float = 1
    stretch: float = 1  # What durations are multiplied by: its slowdowns over its speed.
    incidents: int = NONE  # The first in `s.incident_ring` of the slowdowns going on.

    first_worker: int = 0
    worker_rows: int = 0
    vacant: BitSet = unset()
    initial_workers: int = 0
    members: int = 0  # Workers that are not leaving. `s.members` lists them, oldest first.
    turn: int = 0  # The place after the worker last served.
    prefetched: int = 0
    running: int = 0

    first_consumer: int = 0
    end_consumer: int = 0
    first_served: int = 0  # Its queues, in order of precedence, in `s.served_queues`.
    served_count: int = 0
    first_rank: int = NONE  # Each queue's precedence in `s.queue_ranks`, or NONE if it follows the queues' indexes.
    max_weight: float = 1
    draws: int = 0  # How often it has drawn among its queues.
    first_offer: int = NONE  # Queues that it is the next to be offered.


@row
class Consumer:
    """How a pool's workers fetch from those of its queues that have one fetch mode."""

    index: int = 0
    pool: int = 0
    fetch_mode: int = 0
    prefetch: int = 0  # The most deliveries that a worker holds unstarted.
    first_count: int = 0  # How many each does hold, in `s.prefetch_counts`.
    queue_bits: int = 0  # Its queues.
    with_room: BitSet = unset()  # The pool's workers that would take a job now.
    suspended: bool = True  # Dispatch found no worker that would take a job, and none has come since.

    poll_us: int = 0
    first_poller: int = 0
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

    asleep_us: int = NONE  # Since when it has found nothing.
    phase_us: int = 0  # Where in the poll interval it looks.


@row
class Worker:
    pool: Int32 = 0
    busy: Int32 = 0
    hung: Int32 = 0
    silences: Int32 = 0  # Deliveries in a row that it did not acknowledge.
    deliveries: Int32 = NONE  # The first in `s.worker_ring`.
    buffers: Int32 = NONE  # The first in `s.buffer_ring` of its active prefetch buffers.
    state: Int8 = 0
    bad: bool = False  # It never acknowledges.
    draining: bool = False  # For a deploy.
    leaving: bool = False  # For good.
    cut: bool = False  # Off from the broker.
    ejected: bool = False
    up_us: int = NONE
    grace_us: int = NONE  # When a deploy stops it.
    kill_us: int = NONE  # When a scale-down kills it.
    cut_since_us: int = NONE
    heal_us: int = NONE
    readmit_us: int = NONE


@row
class PrefetchBuffer:
    """The deliveries of one subqueue that one worker holds and has not started."""

    rank: int = 0  # Of its first delivery.
    oldest_us: int = 0
    wake_us: int = NONE  # When a WAKE_BUFFER event comes for this row. It outlives the buffer.
    worker: Int32 = 0
    subqueue: Int32 = 0
    first: Int32 = NONE  # In `s.batch_ring`.
    count: Int32 = 0
    counter: Int32 = 0  # Its row in `s.prefetch_counts`.
    next: Int32 = NONE  # In its chain of `s.buffer_index`. In a free row, the next free one.
    blocked_on: Int32 = NONE  # The subqueue whose list it waits in.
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
    woken: BitSet = unset()  # Subqueues whose blocked prefetch buffers may be able to go on.
    last_rank: int = 0
    index_mask: int = 0  # One less than the size of `s.buffer_index`.


@row
class Autoscaler:
    pool: int = 0
    min_workers: int = 0
    max_workers: int = 0
    target: float = 0
    interval_us: int = 0
    startup_us: int = 0
    stabilize_us: int = 0
    grace_us: int = 0
    tick_us: int = NEVER  # The next tick that is an event.
    ticked_us: int = NONE
    first_desired: int = 0  # `s.desired_sizes` is a circular queue.
    desired_count: int = 0
    desired_rows: int = 0


@row
class DesiredSize:
    workers: int = 0
    last_us: int = 0  # The last tick that asked for so many.
