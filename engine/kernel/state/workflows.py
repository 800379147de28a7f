"""Jobs that enqueue other jobs."""

from engine.kernel.codes import NONE
from engine.kernel.state.fields import Int16, Int32, row


@row
class Stage:
    type: int = 0
    count: int = 0


@row
class Join:
    """What is left of a job that has succeeded: it enqueues each of its stages, and waits for that stage's jobs."""

    draws_key: int = 0  # The job's `key`.
    key: int = NONE
    arrived_us: int = 0
    number: Int32 = 0
    workflow: Int32 = 0
    parent: Int32 = NONE  # The join that waits for this one.
    stage: Int32 = 0
    enqueued: Int32 = 0  # Of the stage's jobs.
    pending: Int32 = 0
    type: Int16 = 0
    measured: bool = False
    failed: bool = False


@row
class Lineage:
    """Of one job."""

    join: Int32 = NONE  # That which waits for it.
    parent: Int32 = NONE  # The numbers of the job that enqueued it, and of its workflow's first job.
    workflow: Int32 = NONE
