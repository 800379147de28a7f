"""The kernel's constants."""

from engine.kernel.jit import Codes

NONE = -1
# The end of the microsecond clock, 73,000 years on. Two such times add up without overflow.
NEVER = 2**61
UNLIMITED = 2**61


class Feature(metaclass=Codes):
    """Bits of `s.uses`. A mechanism whose bit is off is skipped, and its per-job table is not allocated."""

    LANES = 1 << 0  # An order other than fifo or lifo.
    FAULTS = 1 << 1  # Attempts can fail by themselves, or time out.
    DECORRELATED = 1 << 2
    PLAIN = LANES | FAULTS | DECORRELATED  # With no others on, a leaner copy of the loop runs.
    MANY = 1 << 3  # Several queues or pools.
    WEIGHTS = 1 << 4
    CLAIMS = 1 << 5  # A delivery can end other than by its own attempt's acknowledgement.
    LEASES = 1 << 6
    HOLDING = 1 << 7  # Workers hold jobs that are not running.
    COUNTDOWNS = 1 << 8
    POLLING = 1 << 9
    BATCHES = 1 << 10
    GATES = 1 << 11  # Rate limits, concurrency limits or breakers.
    BOUNDS = 1 << 12  # max_queue.
    EXPIRY = 1 << 13  # ttl.
    BUDGETS = 1 << 14
    DEPENDENCIES = 1 << 15
    INCIDENTS = 1 << 16
    SCALING = 1 << 17
    LOG = 1 << 18


class Event(metaclass=Codes):
    """Kinds of event, in their order within one instant. Arrivals come just before SCALE."""

    END = 0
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
    WAKE = 13
    SCALE = 14


class JobState(metaclass=Codes):
    FRESH = 0  # In its queue, and never yet delivered.
    READY = 1
    WAITING = 2  # For its delay or backoff to end.
    DELIVERED = 3
    DONE = 4  # From here on, outcomes.
    DEAD = 5
    DROPPED = 6


class CopyState(metaclass=Codes):
    FREE = 0
    COUNTING_DOWN = 1
    SHELVED = 2
    RUNNING = 3
    SLEEPING = 4  # In its slot, between attempts.
    UNHEARD = 5  # Ended, on a worker that is cut off.
    ABANDONED = 6  # Only its lease is left.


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
    UNIFORM = 1
    EXPONENTIAL = 2
    LOGNORMAL = 3
    PARETO = 4
    EMPIRICAL = 5


class Source(metaclass=Codes):
    POISSON = 0
    CONSTANT = 1
    TRACE = 2
    INJECT = 3


class Kind(metaclass=Codes):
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


class Logged(metaclass=Codes):
    """What a row of the event log tells, and what its `detail` is."""

    ARRIVED = 0
    READY = 1
    DELIVERED = 2
    STARTED = 3  # Its place in its batch, from 0.
    ENDED = 4  # The Cause.
    BACKING_OFF = 5  # When the retry is due.
    LEASE_ENDED = 6
    RELEASED = 7  # The worker has the copy no longer.
    OUTCOME = 8  # The JobState. It has a worker if the job was lost with it.
    WORKER = 9  # The new WorkerState.
    CUT_OFF = 10  # 1 as it begins and 0 as it ends, like the next two.
    EJECTED = 11
    STOPPING = 12  # The worker takes nothing new. Its next change of state ends that too.
    CIRCUIT = 13  # The breaker's new Circuit. `job` is the dependency.


class Step(metaclass=Codes):
    """What Python asks the kernel to do."""

    GENERATE = 0
    BEGIN = 1
    ADVANCE = 2
    MEASURE = 3


class Status(metaclass=Codes):
    """Why the kernel came back."""

    PAUSED = 0  # The slice is over, or a table needs to grow.
    ENDED = 1
    REACHED = 2  # Every instant up to `run.pause_us` is over.
