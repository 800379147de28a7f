"""The kernel's constants."""

NONE = -1
# The end of the microsecond clock, 73,000 years on. Two such times add up without overflow.
NEVER = 2**61
UNLIMITED = 2**61


class Codes(type):
    """The metaclass of a set of integer constants that compiled code can read."""

    def names(cls) -> dict[int, str]:
        return {code: name.lower() for name, code in vars(cls).items() if name.isupper()}

    def named(cls, name: str) -> int:
        code: int = vars(cls)[name.upper()]
        return code

    def check_ceiling(cls, ceiling: int) -> None:
        """For codes that are packed into a few bits, where one too many would silently stand for another."""
        codes = [code for name, code in vars(cls).items() if name.isupper()]
        assert len(set(codes)) == len(codes), f"two members of {cls.__name__} have the same code"
        assert 0 <= min(codes) <= max(codes) < ceiling, f"the codes of {cls.__name__} must be below {ceiling}"


class Feature(metaclass=Codes):
    """Bits of `s.features`. A mechanism whose bit is off is skipped, and its per-job table is not allocated."""

    BUCKETS = 1 << 0  # An order other than fifo or lifo.
    FAULTS = 1 << 1  # Attempts can fail by themselves, or time out.
    DECORRELATED = 1 << 2
    QUEUES = 1 << 3  # More than one.
    POOLS = 1 << 4  # More than one.
    WEIGHTS = 1 << 5
    REDELIVERY = 1 << 6  # A delivery can end other than by its own attempt's acknowledgement.
    LEASES = 1 << 7
    PREFETCH = 1 << 8  # Workers hold jobs that are not running.
    COUNTDOWNS = 1 << 9  # Workers hold jobs that are not yet due.
    POLLING = 1 << 10
    BATCHES = 1 << 11
    LIMITS = 1 << 12  # On a queue's rate or concurrency.
    BREAKERS = 1 << 13
    MAX_QUEUE = 1 << 14
    TTL = 1 << 15
    BUDGETS = 1 << 16
    DEPENDENCIES = 1 << 17
    INCIDENTS = 1 << 18
    SCALING = 1 << 19
    WORKFLOWS = 1 << 20  # A job's success enqueues other jobs.
    LOG = 1 << 21  # Every event is written to `s.log`.
    RECORDS = 1 << 22  # Every finished job is written to `s.records`.
    LOG_COUNT = 1 << 23  # Events are counted, so that replay can reach a page of the log without writing all before it.
    RULES = 1 << 24  # More than one row of `s.rules`.
    REROUTES = 1 << 25  # Retries move to other queues.
    METERS = 1 << 26  # `s.limits` has rows.
    KEYS = 1 << 27
    PARKING = 1 << 28  # The broker holds single jobs back, and lets others pass.
    WORKER_LIMITS = 1 << 29  # Workers with no prefetch have limits of their own.
    SLOW_REFUSALS = 1 << 30  # A limit's refusal takes time.
    CONNECTIONS = 1 << 31  # Calls wait for pooled connections.
    AGES = 1 << 32  # An autoscaler looks at the oldest ready job.
    ADAPTIVE_LIFO = 1 << 33
    ROUND_ROBIN = 1 << 34  # Pools take their queues in turn.
    REQUESTS = 1 << 35  # Workers wait in line for jobs.
    RECYCLING = 1 << 36
    RESTING = 1 << 37  # A slot can be idle and yet not free.
    BLOCKING = 1 << 38  # Attempts can miss their heartbeats.
    SWEEPERS = 1 << 39  # Only workers sweep for ended leases, and they can all stop.
    LASTING_FAULTS = 1 << 40
    WINDOWS = 1 << 41  # Some figure is taken for each window of time.
    TRACE_DETAILS = 1 << 42  # Traced jobs have attempts, keys or stages of their own.

    # With no others on, a leaner copy of the loop runs.
    PLAIN = BUCKETS | FAULTS | DECORRELATED | LASTING_FAULTS | LOG_COUNT | WINDOWS
    # Another runs with none of these.
    SELDOM = BATCHES | MAX_QUEUE | TTL | BUDGETS | WORKFLOWS | LOG | RECORDS | LOG_COUNT | REROUTES | KEYS | PARKING
    SELDOM |= WORKER_LIMITS | SLOW_REFUSALS | CONNECTIONS | AGES | ADAPTIVE_LIFO | RECYCLING | RESTING | BLOCKING
    SELDOM |= TRACE_DETAILS
    # And another with only these, for limits and keys on a plain broker.
    LIMITED = BUCKETS | FAULTS | QUEUES | RULES | LIMITS | METERS | KEYS | PARKING | DEPENDENCIES | INCIDENTS
    LIMITED |= REDELIVERY | PREFETCH | WORKER_LIMITS | WINDOWS
    ROUTING = QUEUES | POOLS
    ADMISSION = LIMITS | BREAKERS
    WITHDRAWALS = REDELIVERY | MAX_QUEUE | ADAPTIVE_LIFO  # A job can leave its queue out of turn.
    JOB_METERS = KEYS | PARKING
    JOB_TIMES = LASTING_FAULTS | LOG | LOG_COUNT | RECORDS


class Event(metaclass=Codes):
    """Kinds of event, in their order within one instant. Arrivals come just before SCALE."""

    ATTEMPT_END = 0
    CALL_END = 1
    CRASH = 2
    CONNECTION_FREE = 3
    CONNECTION_WAIT_END = 4
    HEAL = 5
    UNBLOCK = 6
    LEASE_END = 7
    WORKER_UP = 8
    SESSION_END = 9
    GRACE_END = 10
    READMIT = 11
    PROBE = 12
    INCIDENT = 13
    RESUME = 14
    REST_END = 15
    COUNTDOWN_END = 16
    DUE = 17
    DUE_IN_PLACE = 18
    CHILD = 19
    WAKE_QUEUE = 20
    WAKE_METER = 21
    WAKE_CONSUMER = 22
    WAKE_BUFFER = 23
    SCALE = 24


class JobState(metaclass=Codes):
    READY = 0
    HELD = 1  # Ready, but set aside for its dependency's breaker.
    PARKED = 2  # Ready, but set aside for a limit, or for an earlier job of its key.
    WAITING = 3  # For its delay or backoff to end.
    DELIVERED = 4
    DONE = 5  # From here on, it has an outcome.
    DEAD = 6
    DROPPED = 7
    MERGED = 8
    FREE = 9  # The row is no job's.


class DeliveryState(metaclass=Codes):
    FREE = 0
    RETAINED = 1  # Unstarted, on a worker that is stopping and will hand it back as it exits.
    COUNTING_DOWN = 2
    PREFETCHED = 3
    RUNNING = 4
    SLEEPING = 5  # In its slot, between attempts.
    UNHEARD = 6  # Ended, on a worker that is cut off.
    ABANDONED = 7  # Only its lease is left.


class BufferState(metaclass=Codes):
    """Of a prefetch buffer."""

    ACTIVE = 0  # Its worker tries it when a slot is free.
    BLOCKED = 1  # By a breaker.
    THROTTLED = 2  # By a limit.
    GATHERING = 3  # Its batch is not due.


class Admission(metaclass=Codes):
    """What the limits and the breaker said to an attempt."""

    SHUT_OUT = 0  # By a breaker.
    THROTTLED = 1
    SHARED = 2  # From here on, it was admitted. This one, as part of a batch that counts once.
    COUNTED = 3


class Throttled(metaclass=Codes):
    WAIT = 0
    FAIL = 1
    DROP = 2


class Answer(metaclass=Codes):
    """What a dependency does with a call."""

    NO_CALL = 0
    UNSENT = 1  # It has no connection yet.
    SERVED = 2
    REFUSED = 3  # From here on, the call fails.
    RATE_LIMITED = 4
    HANGS = 5


class Connection(metaclass=Codes):
    """Of an attempt, with its dependency's pool of connections."""

    NOT_NEEDED = 0
    AWAITED = 1
    HELD = 2


class LimitKind(metaclass=Codes):
    """What a limit's meters keep track of."""

    CONCURRENCY = 0
    TOKEN_BUCKET = 1
    CLOCK_WINDOW = 2
    FIRST_USE_WINDOW = 3
    SEQUENCE = 4  # The jobs that have no outcome, oldest first.
    UNIQUE = 5
    ROUNDS = 6  # The last round that a key has a job in, under fair order among keys.
    LINE = 7  # Parked jobs that need the same meters.
    OWNER = 8  # The jobs that wait for the worker that has their partition.


class Scope(metaclass=Codes):
    """What a limit has one meter for."""

    FLEET = 0
    WORKER = 1
    KEY = 2
    PARTITION = 3


class HeldUntil(metaclass=Codes):
    """When a unique job lets go of its key, if its time to do so has not come first."""

    START = 0
    END = 1
    TTL = 2


class Signal(metaclass=Codes):
    """What an autoscaler sees."""

    READY_AND_RUNNING = 0
    READY = 1
    AGE = 2
    UTILIZATION = 3
    SLOTS = 4  # Those that are busy, and one for each ready job.
    SHARE = 5  # Of the ready work of a group of pools.


class WorkerState(metaclass=Codes):
    VACANT = 0
    DOWN = 1
    UP = 2


class Cause(metaclass=Codes):
    """How an attempt or a delivery ends."""

    SUCCESS = 0
    ERROR = 1
    TIMEOUT = 2
    CRASH = 3
    EXPIRY = 4
    HANDED_BACK = 5
    UNACKNOWLEDGED = 6  # It ran on a bad worker.
    HANG = 7


class Drop(metaclass=Codes):
    """Why a job is dropped."""

    MAX_QUEUE = 0
    TTL = 1
    THROTTLED = 2
    ACKNOWLEDGED_EARLY = 3  # And then lost with its worker, like the next.
    ABANDONED = 4


class Loss(metaclass=Codes):
    """Why a job is lost. The first are in the order of Cause from ERROR on, and from QUEUE_FULL in that of Drop."""

    ERRORS = 0
    TIMEOUTS = 1
    CRASHES = 2
    LEASES = 3
    RETRY_BUDGET = 4
    QUEUE_FULL = 5
    EXPIRED = 6
    THROTTLED = 7
    EARLY_ACK = 8
    DISCARDED = 9
    UNFINISHED = 10


class Spent(metaclass=Codes):
    """Where a job in flight spends its time."""

    WORKER = 0
    PREFETCH = 1  # On a busy worker, while another is idle.
    LIMIT = 2
    KEY = 3
    BREAKER = 4
    BATCH = 5
    BROKER = 6
    DELAY = 7
    BACKOFF = 8
    LEASE = 9
    CONNECTION = 10
    RUNNING = 11


class Watched(metaclass=Codes):
    """What a figure of a window of time is taken from. After LOST, lower is worse."""

    LATENCY = 0
    WAIT = 1
    WORKFLOW_LATENCY = 2
    LOST = 3
    DONE = 4
    ON_TIME = 5


class Blame(metaclass=Codes):
    """What a job's last failure is put down to."""

    ITSELF = 0
    INCIDENT = 1
    CROWDING = 2
    LIMIT = 3


class Action(metaclass=Codes):
    RETRY = 0
    REQUEUE = 1
    LEASE = 2
    DEAD = 3
    DROP = 4


class Order(metaclass=Codes):
    FIFO = 0
    LIFO = 1
    SJF = 2
    PRIORITY = 3
    FAIR = 4
    FAIR_KEYS = 5
    RANKED = 6  # Priority order within one heap, for parked jobs.


class Curve(metaclass=Codes):
    FIXED = 0
    LINEAR = 1
    EXPONENTIAL = 2
    POLYNOMIAL = 3
    LIST = 4


class WaitsIn(metaclass=Codes):
    QUEUE = 0
    SLOT = 1
    WORKER = 2


class Flush(metaclass=Codes):
    LINGER = 0
    CLOCK = 1
    FULL = 2


class Circuit(metaclass=Codes):
    CLOSED = 0
    OPEN = 1
    PROBING = 2


class Drawn(metaclass=Codes):
    """The rows of `s.distributions` that each job type has."""

    DURATION = 0
    FAULT_DURATION = 1
    DELAY = 2
    UNITS = 3  # In millionths.
    COUNT = 4


class Dist(metaclass=Codes):
    CONSTANT = 0
    EXPONENTIAL = 1
    LOGNORMAL = 2
    UNIFORM = 3
    PARETO = 4
    EMPIRICAL = 5


class SourceKind(metaclass=Codes):
    POISSON = 0
    CONSTANT = 1
    TRACE = 2
    INJECT = 3


class IncidentKind(metaclass=Codes):
    """Kinds of incident. Surges and injects act on the workload, and here only mark the time."""

    OUTAGE = 0
    SLOWDOWN = 1
    SURGE = 2
    INJECT = 3
    CRASH = 4
    DEPLOY = 5
    RESIZE = 6
    PARTITION = 7
    STALL = 8
    CANCEL = 9
    RECEIVE = 10
    DELETE = 11


class Purpose(metaclass=Codes):
    """What a random draw is for. Renumbering these changes every result."""

    ARRIVAL = 0
    THINNING = 1
    DURATION = 2
    FAILURE = 3
    FAULT_DURATION = 4
    POISON = 5
    CRASH = 6
    CRASH_POINT = 7
    HANG = 8
    JITTER = 9
    OUTAGE = 10
    WEIGHTS = 11
    CHILD = 12
    KEY = 13
    DELAY = 14
    UNITS = 15
    BLOCKING = 16
    PARTITION = 17
    WORKER = 18
    SWEEP = 19
    PHASE = 20
    SCALER = 21
    UNRECORDED = 22
    LIKE_RECORDED = 23
    STAGE = 24
    SHUFFLE = 25


class Logged(metaclass=Codes):
    """What a row of the event log tells, and what its `detail` is."""

    ARRIVED = 0  # The number of the job that enqueued it, or NONE.
    READY = 1  # Its queue.
    DELIVERED = 2
    STARTED = 3  # Its place in its batch, from 0.
    ENDED = 4  # The Cause.
    BACKING_OFF = 5  # When the retry is due.
    LEASE_ENDED = 6
    RELEASED = 7  # The worker has the delivery no longer.
    HELD_BACK = 8  # Its turn came, and the broker first passed it over. The row of `s.limits` that it waits for.
    THROTTLED = 9  # 1 as a limit refuses its attempt, and 0 if that is admitted after all.
    CONNECTING = 10  # 1 as its attempt begins to wait for a pooled connection, and 0 if it gets one.
    ACK_REFUSED = 11  # It succeeded after its lease had ended.
    MOVED = 12  # The queue that its retry joins.
    RETAINED = 13  # Its worker is stopping, and keeps it unstarted until it exits.
    # The JobState. It has a worker if the job was lost with it. `delivery` says why: the Cause that made it dead, the
    # Drop, or the number of the job that it was merged into, if that has no outcome yet.
    OUTCOME = 14
    WORKER = 15  # The new WorkerState.
    CUT_OFF = 16  # 1 as it begins and 0 as it ends, like the next three.
    EJECTED = 17
    STOPPING = 18  # The worker takes nothing new. Its next change of state ends that too.
    RESTING = 19  # One of the worker's slots is restarting, or waiting for its next poll.
    RECYCLING = 20  # The worker has reached `recycle_after`.
    RESIZED = 21  # The new number of workers. `job` is the pool.
    CIRCUIT = 22  # The breaker's new Circuit. `job` is the dependency.


class Call(metaclass=Codes):
    """What Python asks the kernel to do."""

    DRAW = 0  # Draw the jobs of the workload's replication from the first, without simulating them.
    GENERATE = 1  # Go on with that.
    BEGIN = 2
    ADVANCE = 3
    MEASURE = 4
    ABANDON = 5  # In place of MEASURE, for a run that was stopped with its outcome unknown.
    RECORD_LIVE_JOBS = 6
    REPEAT = 7  # DRAW, BEGIN, ADVANCE and MEASURE, for one replication after another.


class Status(metaclass=Codes):
    """Why the kernel came back."""

    PAUSED = 0  # The slice is over, or a table needs to grow.
    ENDED = 1
    REACHED = 2  # Every instant up to `run.pause_us` is over.
    FAILED = 3  # An assertion, or a bounds check.
