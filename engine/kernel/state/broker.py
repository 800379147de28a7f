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
    sibling: Int32 = NONE  # The same.
    attempts: Int32 = 0
    type: Int16 = 0
    source: Int16 = 0
    state: Int8 = 0
    blame: Int8 = 0  # For its last failure.
    measured: bool = False  # It arrived after the warm-up.
    fresh: bool = False  # It has never left its queue.
    key: int = 0  # Of its random draws, which are therefore the same under every policy.
    arrived_us: int = 0
    failures: Int32 = 0  # As in `TracedJob`.
    references: Int32 = 0  # Its deliveries.


@row
class JobTimes:
    """Apart from the job's row, which then fills one cache line."""

    started_us: int = 0  # Its first start.
    ended_us: int = 0


@row
class DeliveryCounts:
    """Of one job, where it can be delivered again while an earlier delivery goes on."""

    used: Int32 = 0  # Of its `max_attempts`.
    redeliveries: Int32 = 0  # Counted apart, against `max_redeliveries`.
    running: Int32 = 0
    duplicates: Int32 = 0
    succeeded: bool = False
    acknowledged: bool = False  # By any copy, since the last delivery.


@row
class KeyDistribution:
    """`key_draws` says how the bounds are used."""

    count: int = 0
    skew: float = 0
    low: float = 0
    high: float = 0
    squeeze: float = 0


@row
class Route:
    """The jobs of one type in one queue. Each type's first route has the type's index."""

    queue: Int32 = 0
    subqueue: Int32 = 0
    bucket: Int32 = 0  # Under priority or fair order.
    rules: Int32 = 0
    retry_route: Int32 = 0
    # Rows of `s.limits`. An attempt takes from these as it starts,
    rate: Int32 = NONE
    concurrency: Int32 = NONE
    # and the broker parks a job until these have room.
    parking_rate: Int32 = NONE
    parking_concurrency: Int32 = NONE
    sequence: Int32 = NONE
    line: Int32 = NONE


@row
class QueueCounts:
    """For replay, where retries move to other queues. Otherwise the job types' counts tell as much."""

    moved_in: int = 0  # Less those that have moved out.
    waiting: int = 0
    all_done: int = 0
    all_dead: int = 0
    all_dropped: int = 0
    all_merged: int = 0


@row
class JobType:
    delay_us: int = 0  # If NONE, each job draws its own.
    deadline_us: int = NONE
    dependency: int = NONE
    fail_rate: float = 0
    poison_rate: float = 0
    crash_rate: float = 0
    hang_rate: float = 0
    poison_cause: int = 0
    lasting_faults: bool = False
    has_rare_faults: bool = False  # Any but errors that are a fresh toss at each attempt.
    blocking_rate: float = 0
    units: float = 1  # If NONE, each job draws its own.
    first_stage: int = 0  # In `s.stages`.
    end_stage: int = 0
    joins_bursts: bool = False  # Its stages follow all the jobs that arrive in one instant.
    burst_join: int = NONE  # That of the jobs that are arriving.
    unique: int = NONE  # In `s.limits`.
    keys: KeyDistribution = unset()

    # Counts of all its jobs.
    arrived: int = 0
    unmeasured: int = 0
    waiting: int = 0
    all_done: int = 0
    all_dead: int = 0
    all_dropped: int = 0
    all_merged: int = 0
    done_in_window: int = 0
    # Counts of those that arrived after the warm-up.
    dead: int = 0
    dropped: int = 0
    merged: int = 0
    out_of_order: int = 0
    workflows: int = 0
    merged_workflows: int = 0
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
    requeues_when_due: bool = False  # A worker that has held a job until it is due.
    obeys_retry_after: bool = False
    keeps_place: bool = False  # After a backoff.
    requeues_in_place: bool = False
    budget: int = NONE  # In `s.budgets`.


@row
class Budget:
    """In millionths of a retry."""

    left: int = 0
    earned: int = 0  # By each first attempt.
    burst: int = 0


@row
class LeaseRules:
    length_us: int = 0  # If 0, there is no lease.
    heartbeat_us: int = 0
    renew_us: int = NEVER  # For how long heartbeats are sent.
    sweep_us: int = 0
    refuses_late: bool = False
    hits_worker: bool = False  # Its end is also the end of all the others that its worker has.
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
    counts_once: bool = False  # Against the limits.
    size: int = 1
    is_due_on_worker: bool = False  # A job that waited there for the worker's limit needs no company.
    flush: int = 0
    wait_us: int = 0


@row
class Rules:
    """What jobs follow, wherever they are. Routes with the same settings share a row."""

    timeout_us: int = NEVER
    ttl_us: int = NEVER
    acks_early: bool = False
    retains: bool = False  # A worker that is stopping keeps the jobs that it has not started until it exits.
    on_shutdown: int = 0  # The Cause with which an attempt ends that outlasts a grace.
    throttled: int = 0
    refusal_us: int = 0
    retry_for_us: int = 0  # If NONE, as long as its lease.
    lease: LeaseRules
    retry: RetryRules


@row
class QueueLoad:
    """Readings for telling overload. A part is the time between two backlog samples."""

    min_ready: int = 0  # In this part.
    group: int = NONE  # In `s.traffic`. Queues that share workers have the same.


@row
class Queue:
    batch: BatchRules
    load: QueueLoad
    index: int = 0
    ready: int = 0
    order: int = 0
    # The rows of `s.limits` that all its jobs, and no others, wait for. They hold back the queue as a whole.
    rate: int = NONE
    concurrency: int = NONE
    max_queue: int = UNLIMITED
    oldest_fresh: int = NONE  # The first in `s.fresh_ring` of the ready jobs that `max_queue` may drop.
    lifo_above: int = UNLIMITED
    tracks_age: bool = False
    pace_us: int = 0  # The least time from one start to the next in one slot.
    connection_pool: int = NONE  # The dependency of which its batches take a connection.
    mean_work: float = 0  # About how many seconds a job takes.
    fetch_mode: int = 0  # Queues with the same prefetch and poll share one, and so a pool's consumer.
    weight: float = 1

    first_subqueue: int = 0  # The main one. Those that follow are for breakers and job types' limits.
    end_subqueue: int = 0
    released: int = NONE  # The first in `s.subqueue_ring` of those that may have held jobs to give back.
    bucket_count: int = 1
    turn: int = 0  # The bucket that is served next, under fair order.
    rounds: int = NONE  # Under fair order among keys: the row of `s.limits`, the round being served, and the last.
    round: int = 0
    last_round: int = 0
    owner: int = NONE  # If it has partitions, the row of `s.limits` on which jobs wait for their workers.
    first_tail: int = 0  # In `s.round_tails`.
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
    """The jobs of a queue that wait for the same breaker, and for the same limits as they start.

    Ready jobs join the queue's main subqueue. Only one that an open breaker holds back moves to its own.
    """

    queue: int = 0
    dependency: int = NONE
    rate: int = NONE  # In `s.limits`.
    concurrency: int = NONE
    next_of_dependency: int = NONE
    first_bucket: int = 0
    filled: BitSet = unset()  # Its buckets that have jobs.
    stored: int = 0  # Jobs in its buckets.
    oldest_stored: int = NONE  # The first of them in `s.lifo_ring`.
    is_released: bool = False
    # If its queue tracks ages: its ready jobs, wherever they are, and the first of them in `s.age_ring`.
    ready: int = 0
    oldest: int = NONE
    first_blocked: int = NONE  # Prefetch buffers that wait for its breaker.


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
    buffer: Int32 = NONE
    breaker_round: Int32 = NONE
    type: Int16 = 0
    queue: Int16 = 0
    route: Int16 = 0
    rules: Int16 = 0
    state: Int8 = 0
    cause: Int8 = 0  # How its attempt will end, or has.
    current: bool = False  # The broker still counts on it.
    acknowledged: bool = False
    renewing: bool = False  # Heartbeats extend its lease,
    endless: bool = False  # and will not stop by themselves.
    armed: bool = False  # The end of its lease is sure to be noticed.
    charged: bool = False  # It failed by itself, and was left to its lease.
    admission: Int8 = 0
    answer: Int8 = 0  # Its dependency's.
    connection: Int8 = 0
    resumed: bool = False  # It has slept in its slot.
    start_us: int = 0
    end_us: int = 0  # Of its attempt, its sleep or its countdown.
    work_us: int = 0
    call_end_us: int = 0  # Or the end of its wait for a connection.
    delivered_us: int = 0
    lease_us: int = 0
    expires_us: int = 0  # When its lease runs out. It ends at the first sweep from then on.
    timer_us: int = NONE  # When a LEASE_END event comes for this row. It outlives the delivery.
    rank: int = 0  # The lowest of a worker's prefetched deliveries starts first.
    since_us: int = 0  # From when it has waited for its batch.
    share: float = 0  # Of its batch's slot time.
