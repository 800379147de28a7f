"""Jobs, queues and deliveries."""

from engine.kernel.codes import NEVER, NONE, UNLIMITED
from engine.kernel.state.fields import Int8, Int16, Int32, row, unset
from engine.kernel.state.run import BitSet


@row
class Job:
    """A job in flight. Its row is used again once it has an outcome and nothing refers to it."""

    duration_us: int = 0
    ready_us: int = 0  # When it last joined its queue.
    number: Int32 = 0  # From 0, by arrival. Users know it by this, and ties go by it.
    child: Int32 = NONE  # In its priority bucket.
    sibling: Int32 = NONE  # The same. In a free row, the next free one.
    attempts: Int32 = 0
    type: Int16 = 0
    source: Int16 = 0
    state: Int8 = 0
    blame: Int8 = 0  # For its last failure.
    measured: bool = False  # It arrived after the warm-up.
    fresh: bool = False  # It has never left its queue.
    key: int = 0  # Of its random draws, which are therefore the same under every policy.
    arrived_us: int = 0
    started_us: int = 0
    ended_us: int = 0
    failures: Int32 = 0  # How many attempts a trace says must fail.
    references: Int32 = 0  # Its deliveries, and one more while it enqueues its children.


@row
class DeliveryCounts:
    """Of one job, where it can be delivered again while an earlier delivery goes on."""

    used: Int32 = 0  # Of its `max_attempts`.
    redeliveries: Int32 = 0  # Counted apart, against `max_redeliveries`.
    running: Int32 = 0
    duplicates: Int32 = 0
    succeeded: bool = False


@row
class JobType:
    queue: int = 0
    subqueue: int = 0
    bucket: int = 0  # Under priority or fair order.
    delay_us: int = 0
    deadline_us: int = NONE
    dependency: int = NONE
    fail_rate: float = 0
    poison_rate: float = 0
    crash_rate: float = 0
    hang_rate: float = 0
    poison_cause: int = 0
    lasting_faults: bool = False
    has_rare_faults: bool = False  # Any but errors that are a fresh toss at each attempt.
    child_type: int = NONE  # What each success enqueues,
    child_count: int = 0  # and how many.

    # Counts of all its jobs.
    arrived: int = 0
    arrived_in_warmup: int = 0
    waiting: int = 0
    all_done: int = 0
    all_dead: int = 0
    all_dropped: int = 0
    done_in_window: int = 0
    # Counts of those that arrived after the warm-up.
    dead: int = 0
    dropped: int = 0
    on_time: int = 0
    retries: int = 0
    timeouts: int = 0
    duplicates: int = 0
    wasted_us: float = 0


@row
class Backoff:
    """The keys of `retry` that decide a wait. docs/model.md has the formulas."""

    curve: int = 0
    base_us: int = 0
    cap_us: int = NEVER
    offset_us: int = 0
    factor: float = 0
    power: float = 0
    shift: float = 0
    first_delay: int = 0  # In `s.delays`.
    delay_count: int = 0
    decorrelated: bool = False
    low: float = 0
    high: float = 0
    add_us: int = 0
    add_per_retry_us: int = 0
    round_us: int = 0


@row
class RetryRules:
    backoff: Backoff
    max_attempts: int = UNLIMITED
    max_redeliveries: int = NONE  # If NONE, they count as attempts.
    tick_us: int = 0
    waits_in: int = 0
    on_error: int = 0  # An Action, like the next three.
    on_timeout: int = 0
    on_crash: int = 0
    on_expiry: int = 0
    budget: int = 0  # What is left, in millionths of a retry.
    budget_earned: int = 0  # By each first attempt.
    budget_burst: int = NONE  # If NONE, there is no budget.


@row
class LeaseRules:
    length_us: int = 0  # If 0, there is no lease.
    heartbeat_us: int = 0
    factor: float = 0  # Unless 0, the length adapts to so many times the longest recent success.
    min_us: int = 0
    max_us: int = 0
    first_recent: int = 0  # In `s.recent_durations`.
    recent_count: int = 0
    eject_after: int = 0
    eject_us: int = NEVER


@row
class BatchRules:
    is_on: bool = False
    fails_together: bool = False
    size: int = 1
    flush: int = 0
    wait_us: int = 0


@row
class Limits:
    max_running: int = UNLIMITED
    running: int = 0
    token_bucket: int = NONE
    fails: bool = False  # An attempt past a limit fails at once, and does not wait.
    max_queue: int = UNLIMITED
    oldest_fresh: int = NONE  # The first in `s.fresh_ring` of the ready jobs that `max_queue` may drop.
    ttl_us: int = NEVER


@row
class QueueLoad:
    """Readings for telling overload. A part is the time between two backlog samples."""

    entered: int = 0  # In this part.
    min_ready: int = 0
    ready_before: int = 0
    calm_parts: int = 0  # Since the last incident.
    calm_entered: int = 0
    busy_parts: int = 0  # Calm parts in which it never ran dry.
    busy_served: int = 0
    busy_in_a_row: int = 0


@row
class Queue:
    retry: RetryRules
    lease: LeaseRules
    batch: BatchRules
    limits: Limits
    load: QueueLoad
    index: int = 0
    ready: int = 0
    order: int = 0
    timeout_us: int = NEVER
    acks_early: bool = False
    dies_at_deploy: bool = False
    fetch_mode: int = 0  # Queues with the same prefetch and poll share one, and so a pool's consumer.
    weight: float = 1

    first_subqueue: int = 0  # The main one. Those that follow are for breakers.
    end_subqueue: int = 0
    released: int = NONE  # The first in `s.subqueue_ring` of those that may have held jobs to give back.
    bucket_count: int = 1
    turn: int = 0  # The bucket that is served next, under fair order.
    sjf_floor: int = 0  # With `sjf_shift`, maps a duration's bits to its bucket.
    sjf_shift: int = 0
    preload_cursor: int = NONE

    fetchable: bool = False  # It has ready jobs, and nothing is known to hold them back.
    offered: bool = False  # It is in a list of offers.
    next_offer: int = NONE
    pool_bits: int = 0  # The set of consumers that serve it.
    wake_us: int = NONE


@row
class Subqueue:
    """Ready jobs join their queue's main subqueue. If an open breaker holds one back, it moves to its dependency's."""

    queue: int = 0
    dependency: int = NONE
    next_of_dependency: int = NONE
    first_bucket: int = 0
    filled: BitSet = unset()  # Its buckets that have jobs.
    stored: int = 0  # Jobs in its buckets.
    is_released: bool = False
    # For batches: the ready jobs that call its dependency, wherever they are, and the first of them in `s.age_ring`.
    ready: int = 0
    oldest: int = NONE
    first_blocked: int = NONE  # Prefetch buffers that wait for its breaker or, in the main one, for the queue's limits.


@row
class PriorityBucket:
    root: Int32 = NONE
    last: Int32 = NONE  # The job added last, if it is still there.


@row
class Delivery:
    """A job in a worker's hands. A job whose lease has ended can have several at once."""

    job: Int32 = 0
    number: Int32 = 0  # The job's.
    worker: Int32 = 0
    next_free: Int32 = NONE
    buffer: Int32 = NONE
    breaker_round: Int32 = NONE
    type: Int16 = 0
    queue: Int16 = 0
    state: Int8 = 0
    cause: Int8 = 0  # How its attempt will end, or has.
    current: bool = False  # The broker still counts on it.
    acknowledged: bool = False
    renewing: bool = False  # Heartbeats keep its lease alive.
    armed: bool = False  # The end of its lease is sure to be noticed.
    charged: bool = False  # It failed by itself, and was left to its lease.
    admitted: bool = False  # No limit or breaker failed it at once.
    calling: bool = False  # Its dependency is serving it.
    call_failed: bool = False
    call_hangs: bool = False
    resumed: bool = False  # It has slept in its slot.
    start_us: int = 0
    end_us: int = 0  # Of its attempt, its sleep or its countdown.
    work_us: int = 0
    call_end_us: int = 0
    delivered_us: int = 0
    lease_us: int = 0
    expires_us: int = 0
    timer_us: int = NONE  # When a LEASE_END event comes for this row. It outlives the delivery.
    rank: int = 0  # The lowest of a worker's prefetched deliveries starts first.
    since_us: int = 0  # From when it has waited for its batch.
    share: float = 0  # Of its batch's slot time.
