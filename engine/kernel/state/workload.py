"""What a replication's jobs are drawn from, and the jobs that are yet to arrive."""

from engine.kernel.codes import NONE
from engine.kernel.state.fields import Int16, Int32, row


@row
class Workload:
    seed: int = 0
    replication: int = 0
    source_count: int = 0  # The row after these is the source of jobs that other jobs enqueue.
    type_count: int = 0
    max_generated: int = 0  # The scenario's `jobs`.
    duration_us: int = 0
    until_us: int = 0
    warmup_us: int = 0
    min_end_us: int = 0  # The run is measured at least so long, even if its last job comes much earlier.
    min_delay_us: int = 0  # Among the job types that can arrive.
    has_lognormals: bool = False
    stream_end_us: int = 0  # About when the jobs stop coming, a late inject aside.

    # How far the drawing has come.
    key: int = 0  # Of the replication. Every random draw derives from it.
    open_sources: int = 0  # Those that have more jobs to give.
    quota: int = 0  # How many more may be generated.
    count: int = 0  # Rows of `s.arrivals` in use.
    is_whole: bool = False  # They are all of the replication's jobs, so every cell can read them again.
    cuts_listed: bool = False  # A job of the trace or an inject would have come after `until`,
    cuts_generated: bool = False  # and a generated one, if the quota is not used up first.
    last_steady_us: int = 0  # The last arrival so far that is no inject.
    shortest_us: int = 0
    longest_us: int = 0
    digest: int = 0


@row
class Arrival:
    at_us: int = 0
    duration_us: int = 0
    key: int = 0
    failures: Int32 = 0
    type: Int16 = 0
    source: Int16 = 0


@row
class Source:
    """A job type's stream, what one surge adds to it, the trace, or one inject."""

    kind: int = 0
    type: int = 0
    salt: int = 0  # From its name or time, so that adding a source moves no other's draws.
    burst: int = 0
    share: float = 1  # Of the jobs in its bursts, if `load` makes a periodic burst no whole number.
    at_us: int = 0  # Of an inject. Of a resampled trace, when the stretch that is being played began.
    count: int = 0  # Of an inject or the trace.
    end_us: int = 0  # Of a resampled trace.
    duration_us: int = NONE  # In place of the job type's.
    max_attempts: int = 0  # In place of the queue's, unless 0.
    job_key: int = NONE  # In place of one that is drawn.
    of_incident: bool = False
    unmeasured: bool = False
    first_stretch: int = 0
    first_part: int = 0  # Its profile, in `s.profile_sums`.
    part_count: int = 0
    part_us: float = 0

    # How far the drawing has come.
    key: int = 0
    index: int = 0  # Of its next job.
    cursor: int = 0  # That job's burst, among the source's in `s.upcoming`.
    in_burst: int = 0  # How many of that burst's jobs have come.
    bursts: int = 0  # How many have been drawn. Of a resampled trace, its whole passes.
    position: float = 0  # Of the last of those, in mean gaps.
    stretch: int = 0
    stretches_begun: int = 0  # Of a resampled trace.


@row
class Stretch:
    """A time in which the same surges act. A source's position maps to profile time as origin + position × gap."""

    start_us: int = 0
    end_us: int = 0
    origin_us: float = 0
    gap_us: float = 0
    kept: float = 0  # The share of bursts that arrive.


@row
class TracedJob:
    at_us: int = 0
    duration_us: int = 0  # If NONE, it is drawn from the job type's.
    type: Int32 = 0
    failures: Int32 = 0  # Or, if the trace has details, its own row with the bits flipped.


@row
class TracedDetails:
    key: int = NONE
    failures: Int32 = 0
    first_attempt: Int32 = 0  # In `s.traced_attempts`.
    attempt_count: Int32 = 0
    first_stage: Int32 = NONE  # In `s.traced_stages`.


@row
class TracedAttempt:
    duration_us: int = NONE  # If NONE, the job's.
    cause: Int16 = NONE  # If NONE, it is not known how the attempt would have ended.
    is_fatal: bool = False  # Its error is of a kind that is not retried.


@row
class TracedFailures:
    """One job type's recorded attempts that failed, which stand for those that were not recorded."""

    rate: float = 0
    first: int = 0  # In `s.traced_attempts`.
    count: int = 0


@row
class TracedStretch:
    """A part of a trace that is resampled."""

    start_us: int = 0
    length_us: int = 0
    first: Int32 = 0  # In `s.trace_order`.
    end: Int32 = 0


@row
class Distribution:
    kind: int = 0
    scale_us: float = 0  # The constant, mean, median or minimum.
    spread: float = 0  # The width, sigma or shape.
    mass: float = 0  # Of a Pareto distribution, below its maximum.
    first_value: int = 0  # In `s.empirical`.
    value_count: int = 0
