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
    CHILDREN = 1 << 20  # A job's success enqueues other jobs.
    LOG = 1 << 21  # Every event is written to `s.log`.
    RECORDS = 1 << 22  # Every finished job is written to `s.records`.
    LOG_COUNT = 1 << 23  # Events are counted, so that replay can reach a page of the log without writing all before it.

    PLAIN = BUCKETS | FAULTS | DECORRELATED | LOG_COUNT  # With no others on, a leaner copy of the loop runs.
    SELDOM = BATCHES | MAX_QUEUE | TTL | BUDGETS | CHILDREN | LOG | RECORDS | LOG_COUNT  # And one with none of these.
    ROUTING = QUEUES | POOLS
    ADMISSION = LIMITS | BREAKERS
    WITHDRAWALS = REDELIVERY | MAX_QUEUE  # A job can leave its queue out of turn.


class Event(metaclass=Codes):
    """Kinds of event, in their order within one instant. Arrivals come just before SCALE."""

    ATTEMPT_END = 0
    CALL_END = 1
    CRASH = 2
    HEAL = 3
    LEASE_END = 4
    WORKER_UP = 5
    GRACE_END = 6
    READMIT = 7
    PROBE = 8
    INCIDENT = 9
    RESUME = 10
    COUNTDOWN_END = 11
    DUE = 12
    CHILD = 13
    WAKE_QUEUE = 14
    WAKE_CONSUMER = 15
    WAKE_BUFFER = 16
    SCALE = 17


class JobState(metaclass=Codes):
    READY = 0
    HELD = 1  # Ready, but set aside for its dependency's breaker.
    WAITING = 2  # For its delay or backoff to end.
    DELIVERED = 3
    DONE = 4  # From here on, it has an outcome.
    DEAD = 5
    DROPPED = 6
    FREE = 7  # The row is no job's.


class DeliveryState(metaclass=Codes):
    FREE = 0
    COUNTING_DOWN = 1
    PREFETCHED = 2
    RUNNING = 3
    SLEEPING = 4  # In its slot, between attempts.
    UNHEARD = 5  # Ended, on a worker that is cut off.
    ABANDONED = 6  # Only its lease is left.


class BufferState(metaclass=Codes):
    """Of a prefetch buffer."""

    ACTIVE = 0  # Its worker tries it when a slot is free.
    BLOCKED = 1  # By a limit or a breaker.
    GATHERING = 2  # Its batch is not due.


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


class Blame(metaclass=Codes):
    """What a job's last failure is put down to."""

    ITSELF = 0
    INCIDENT = 1
    CROWDING = 2


class Action(metaclass=Codes):
    RETRY = 0
    REQUEUE = 1
    LEASE = 2
    DEAD = 3


class Order(metaclass=Codes):
    FIFO = 0
    LIFO = 1
    SJF = 2
    PRIORITY = 3
    FAIR = 4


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


class Logged(metaclass=Codes):
    """What a row of the event log tells, and what its `detail` is."""

    ARRIVED = 0
    READY = 1
    DELIVERED = 2
    STARTED = 3  # Its place in its batch, from 0.
    ENDED = 4  # The Cause.
    BACKING_OFF = 5  # When the retry is due.
    LEASE_ENDED = 6
    RELEASED = 7  # The worker has the delivery no longer.
    OUTCOME = 8  # The JobState. It has a worker if the job was lost with it.
    WORKER = 9  # The new WorkerState.
    CUT_OFF = 10  # 1 as it begins and 0 as it ends, like the next two.
    EJECTED = 11
    STOPPING = 12  # The worker takes nothing new. Its next change of state ends that too.
    CIRCUIT = 13  # The breaker's new Circuit. `job` is the dependency.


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
