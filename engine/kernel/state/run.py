"""The run as a whole, and the rows that several mechanisms share."""

from engine.kernel.codes import NEVER, NONE
from engine.kernel.state.fields import Int8, Int16, Int32, row, unset


@row
class BitSet:
    """`structures.bitset` explains it."""

    top: int = 0
    first_bit: int = 0
    start: int = 0  # Of its other words, in `s.bits`.


@row
class Run:
    now_us: int = 0
    next_arrival_us: int = 0
    next_arrival: int = 0  # Its row in `s.arrivals`.
    last_arrival_us: int = 0
    last_activity_us: int = NONE  # The last outcome, or end of an attempt.
    beats_sent_us: int = 0  # The last instant whose heartbeats have gone out.

    arrived: int = 0
    outcomes: int = 0
    done: int = 0
    merged: int = 0
    next_key: int = 0  # In `s.drawn_keys`,
    end_key: int = 0  # which has those of the next few arrivals.
    has_skew: bool = False
    retries: int = 0
    # For telling why a run goes on.
    backoffs: int = 0
    late_acks: int = 0  # That were refused.
    interrupted: int = 0  # Attempts that a shutdown ended.
    ready: int = 0  # Jobs in the broker's queues, and deliveries in prefetch buffers.
    connecting: int = 0  # Slots that wait for a pooled connection.
    busy: int = 0  # Slots.
    hung: int = 0  # Busy slots that will never be free by themselves.
    hung_at_us: int = 0
    stalls: int = 0  # Stall incidents going on. The broker hands nothing out meanwhile.
    draining: int = 0  # Workers that are finishing their jobs before a deploy restarts them.

    queue_count: int = 0
    subqueue_count: int = 0
    pool_count: int = 0
    consumer_count: int = 0
    worker_count: int = 0  # The row after these stands for consumers outside the pools.
    incident_count: int = 0
    history: int = NONE  # The row of `s.limits` whose meters list each key's jobs.
    has_drawn_all: bool = False
    tick_phase: float = 0  # Where in their intervals autoscalers tick, and poll.
    poll_phase: float = 0
    next_stage_goes_first: bool = False
    idle_scalers: int = 0  # Those that tick again only when something happens.
    scaler_events: int = 0
    overfull: BitSet = unset()  # Queues that are over `max_queue`.
    next_named_job: int = 0  # The first of `s.named_jobs` that has yet to arrive.

    events: int = 0  # The work done so far.
    pause_at: int = 0  # The kernel returns to Python when `events` reaches this,
    pause_us: int = NEVER  # or before it begins an instant later than this.
    attention_us: int = 0  # The clock cannot simply move to this time or beyond: a reading, a pause or the end is due.
    audit_at: int = 0  # When `events` reaches this, the checked build counts everything again.


@row
class Sweeping:
    phase: float = 0  # Where in its interval a sweep comes,
    first_us: int = NONE  # until the workers sweep anew from this time, after there has been none.
    workers: int = 0
    awaits_traffic: bool = False  # The arrivals are a sample of more, which would start workers after the last.
    pass_us: int = 0  # Unless 0, the least time between sweeps, each of which ends only what the one before has seen.
    earlier_us: int = -NEVER  # The last sweep before the workers all stopped.


@row
class FreeList:
    """`structures.free_list` explains it."""

    made: int = 0  # Rows from here on have never been used.
    free: int = 0


@row
class Usage:
    """How much of the growing tables is in use. Past a `room`, one more event might not fit, so the kernel pauses."""

    jobs: FreeList
    deliveries: FreeList
    buffers: FreeList
    joins: FreeList
    meters: FreeList
    fixed_meters: int = 0
    meter_room: int = 0
    meter_mask: int = NONE  # One less than the part of `s.meter_index` that is in use.
    sweep_at: int = 0  # With so many meters and none free, those that are idle are freed.
    live_deliveries: int = 0
    held_deliveries: int = 0  # Those that a worker still has.
    delivery_room: int = 0
    max_taken: int = 0  # The most deliveries that one instant can make, however many jobs are ready.
    events: int = 0  # Those that are scheduled.
    event_room: int = 0
    event_entries: int = 0  # In `s.event_tree`.
    first_free_entry: int = NONE
    log_total: int = 0  # The events so far that a log has, or would have.
    log_size: int = 0
    log_room: int = 0
    record_count: int = 0


@row
class Match:
    """A row of a tournament tree: the earliest entry beneath it."""

    time_us: int = 0
    entry: int = 0


@row
class RingLink:
    """A row's neighbours in a circular list."""

    before: Int32 = NONE
    after: Int32 = NONE


@row
class LogEntry:
    time_us: int = 0
    detail: int = 0  # `Logged` says what it holds.
    key: int = NONE  # The job's.
    job: Int32 = 0  # Its number.
    worker: Int32 = 0
    delivery: Int32 = 0
    type: Int16 = 0  # The job's.
    what: Int8 = 0
    answer: Int8 = 0  # For the end of an attempt, its dependency's Answer.


@row
class JobRecord:
    """What is left of a job once its row has been used again."""

    arrived_us: int = 0
    duration_us: int = 0
    started_us: int = 0  # Its first start, if it has `attempts`.
    ended_us: int = 0  # The time of its outcome, if it has one.
    delay_us: int = 0
    draws_key: int = 0  # The job's `key`. Unlike its number, that is the same under every policy.
    key: int = NONE
    number: Int32 = 0
    parent: Int32 = NONE  # The numbers of the job that enqueued it, and of its workflow's first job.
    workflow: Int32 = NONE
    attempts: Int32 = 0
    used: Int32 = 0  # Of its `max_attempts`.
    redeliveries: Int32 = 0
    duplicates: Int32 = 0
    type: Int16 = 0
    source: Int16 = 0
    route: Int16 = 0  # Its last.
    state: Int8 = 0
    measured: bool = False


@row
class Repetition:
    """For Call.REPEAT. Before each run, the cell's state and the block of its tables are put back from copies."""

    end_replication: int = 0
    state_address: int = 0
    state_copy: int = 0
    state_bytes: int = 0
    block_address: int = 0
    block_copy: int = 0
    block_bytes: int = 0
