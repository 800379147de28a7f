"""Dependencies, their breakers, and incidents."""

from engine.kernel.codes import NEVER, NONE, UNLIMITED
from engine.kernel.state.fields import Int32, row


@row
class Dependency:
    capacity: int = UNLIMITED
    slows: bool = False  # Past its capacity it serves calls more slowly, and refuses none.
    fail_after_us: int = 0
    is_pooled: bool = False  # Past its capacity, calls wait for a connection.
    wait_us: int = NEVER
    first_waiter: int = NONE  # In `s.waiter_ring`.
    rate: int = NONE  # In `s.limits`.
    calls: int = 0  # Being served, or connections in use.
    incidents: int = NONE  # The first in `s.incident_ring` of those going on.
    stretch: float = 1  # What its slowdowns multiply durations by.
    first_calls: int = 0  # By first attempts, so far.
    first_units: float = 0
    served: int = 0
    served_us: float = 0
    # For the backlog sample that is being taken.
    done: int = 0
    surging: int = 0
    is_swamped: bool = False

    circuit: int = 0
    round: int = 0  # Counts the circuit's changes, so that an answer to an earlier state can be told.
    first_result: int = 0  # Its window, in `s.call_results`.
    result_count: int = 0
    failures: int = 0  # In the window.
    probes_left: int = 0
    probes_passed: int = 0
    first_subqueue: int = NONE


@row
class Breaker:
    window: int = 0
    failures_to_open: int = 0
    cooldown_us: int = 0
    probes: int = 0
    tripped: int = 0  # Circuits that are not closed.


@row
class Incident:
    kind: int = 0
    at_us: int = 0
    end_us: int = 0
    count: int = UNLIMITED  # Of workers or jobs.
    job: int = NONE  # A job's number.
    named_job: int = NONE  # That job's row in `s.named_jobs`.
    amount: float = 0  # An outage's share, or a slowdown's factor.
    grace_us: int = 0
    hangs: bool = False
    salt: int = 0
    pool: int = NONE
    first_worker: int = 0
    end_worker: int = UNLIMITED
    dependency: int = NONE
    queue: int = NONE


@row
class NamedJob:
    """A job that an incident names. They are in order of number, and the last is no job."""

    number: Int32 = NONE
    job: Int32 = NONE  # Its row, once it has arrived.
