"""Jobs that enqueue other jobs."""

from engine.kernel.codes import NONE
from engine.kernel.state.fields import Int16, Int32, row


@row
class Stage:
    type: int = 0
    count: float = 0  # On average.
    per_job: float = 0  # The same, unless the stages follow a burst.
    is_parallel: bool = False  # It is enqueued with the stage before.
    is_traced: bool = False  # A traced job enqueues the jobs that it was recorded to.


@row
class Join:
    """What is left of a job that has succeeded: it enqueues each of its stages, and waits for that stage's jobs."""

    draws_key: int = 0  # The job's `key`.
    key: int = NONE
    arrived_us: int = 0
    number: Int32 = 0
    workflow: Int32 = 0
    parent: Int32 = NONE  # The join that waits for this one.
    first_traced: Int32 = NONE  # Its stages, in `s.traced_stages`.
    stage: Int32 = 0  # That which is being enqueued.
    enqueued: Int32 = 0  # Of the stage's jobs.
    next_stage: Int32 = 0  # The first that waits for the pending jobs.
    unsent: Int32 = 0
    pending: Int32 = 0
    type: Int16 = 0
    measured: bool = False
    failed: bool = False
    is_single: bool = False  # It waits for one job alone.


@row
class Lineage:
    """Of one job."""

    join: Int32 = NONE  # That which waits for it.
    parent: Int32 = NONE  # The numbers of the job that enqueued it, and of its workflow's first job.
    workflow: Int32 = NONE
