"""A scenario's trace: jobs listed outright, or recorded ones from a file or an upload."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from engine.spec.durations import Duration
from engine.spec.incidents import Outage, Slowdown
from engine.spec.unions import chosen_by, shape
from engine.spec.values import Count, Key, Name, PositiveSeconds, Seconds, Spec, Text

TimeUnit = Literal["ns", "us", "ms", "s", "min", "h", "d"]
RecordedIncident = Annotated[
    Annotated[Outage, shape("outage")] | Annotated[Slowdown, shape("slowdown")],
    chosen_by("kind", ("outage", "slowdown")),
]
_Path = Annotated[Text, Field(min_length=1)]
Paths = Annotated[
    Annotated[_Path, shape("plain")] | Annotated[tuple[_Path, ...], Field(min_length=1), shape("list")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<plain>"),
]


class TraceRow(Spec, frozen=True):
    """One job, listed in the experiment itself."""

    at: Seconds = Field(title="Arrives at", description="When it arrives.")
    duration: Seconds = Field(title="Duration", description="How long it runs.")
    type: Name | None = Field(
        default=None,
        title="Job type",
        description='The job\'s type. If left out, the only declared type, or else "job".',
    )
    failures: Count = Field(default=0, title="Failures", description="How many attempts fail, counting from the first.")
    key: Key | None = Field(
        default=None,
        title="Key",
        description="The job's key, as text or a number. If left out, it is drawn from the job type's keys.",
    )


class TraceMapping(Spec, frozen=True):
    """A file's columns, and how to read them. What is left out is worked out; a column of "none" is not read."""

    arrival: Name | None = Field(
        default=None,
        title="Arrival",
        description='The column with the time when a job was enqueued. To join two columns, write "DATE + TIME".',
    )
    start: Name | None = Field(default=None, title="Start", description="The column with the time when a job started.")
    end: Name | None = Field(default=None, title="End", description="The column with the time when a job ended.")
    duration: Name | None = Field(default=None, title="Duration", description="The column with a job's run time.")
    status: Name | None = Field(default=None, title="Status", description="The column that says whether a job failed.")
    type: Name | None = Field(
        default=None, title="Job type", description="The column with a job's type, such as its task or class name."
    )
    attempts: Name | None = Field(
        default=None, title="Attempts", description="The column with the number of attempts, including the first."
    )
    retries: Name | None = Field(default=None, title="Retries", description="The column with the number of retries.")
    queue: Name | None = Field(default=None, title="Queue", description="The column with the queue's name.")
    worker: Name | None = Field(
        default=None, title="Worker", description="The column with the process or host that ran a job."
    )
    key: Name | None = Field(
        default=None, title="Key", description="The column with a job's tenant, account or other key."
    )
    id: Name | None = Field(
        default=None, title="Job id", description="The column with a job's id, which joins the rows of its attempts."
    )
    parent: Name | None = Field(
        default=None, title="Parent", description="The column with the id of the job that enqueued this one."
    )
    count: Name | None = Field(
        default=None, title="Count", description="The column with the number of jobs, if each row covers an interval."
    )
    time_unit: TimeUnit | None = Field(
        default=None, title="Time unit", description="The unit of times and durations that are plain numbers."
    )
    duration_unit: TimeUnit | None = Field(
        default=None, title="Duration unit", description="The unit of durations, if it differs from the time unit."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        default=None, title="Date order", description="Whether 01/02/2025 has the day or the month first."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, title="Decimal mark", description="Whether a half is written 0.5 or 0,5."
    )
    failed: Name | None = Field(
        default=None, title="Failed statuses", description="The statuses that mean failure, separated by commas."
    )
    separator: Literal["comma", "semicolon", "tab", "pipe", "spaces"] | None = Field(
        default=None, title="Separator", description="The character between the columns."
    )
    sheet: Name | None = Field(
        default=None, title="Sheet", description="The sheet of a workbook to read. If left out, the longest."
    )

    @field_validator("duration", mode="before")
    @classmethod
    def _is_no_distribution(cls, value: Any) -> Any:
        if isinstance(value, dict | int | float):
            raise ValueError('names a column; give a time or a distribution as "durations"')
        return value


class Replayed(Spec, frozen=True):
    """How recorded jobs are replayed."""

    failed_jobs: Literal["recover", "poison", "draw"] = Field(
        default="recover",
        title="Jobs that never succeeded",
        description='How an attempt ends if it was not recorded. With "recover" it succeeds. With "poison" it fails '
        'if the job never succeeded. With "draw" it fails as often as recorded attempts did.',
    )
    durations: Duration | None = Field(
        default=None,
        title="Missing durations",
        description="The run time of jobs that have none recorded, unless their job type sets one.",
    )
    incidents: tuple[RecordedIncident, ...] = Field(
        default=(),
        max_length=1000,
        title="Recorded incidents",
        description="Outages and slowdowns that happened during the recording. Their effects are removed from the "
        "recorded jobs.",
    )
    timeouts: dict[Name, PositiveSeconds] = Field(
        default_factory=dict,
        title="Recorded timeouts",
        description="Each job type's timeout during the recording. Attempts that failed at that time would have run "
        "longer.",
    )
    default_type: Name | None = Field(
        default=None,
        title="Default type",
        description='The type of jobs that have none. If left out, the only declared type, or else "job".',
    )
    skip: Seconds = Field(
        default=0,
        title="Skip",
        description="Skip this much of the trace, and play the rest from time 0.",
    )
    length: PositiveSeconds | None = Field(
        default=None, title="Length", description="Play only this much of the trace."
    )
    resample: PositiveSeconds | None = Field(
        default=None,
        title="Resample",
        description="Cut the trace into stretches of about this length, and shuffle them in each run.",
    )


class TraceFile(Replayed, TraceMapping, frozen=True):
    """Jobs recorded in a file. Only the command line reads one."""

    file: Paths = Field(title="File", description="Its path, relative to the experiment file, or a list of several.")

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.file,) if isinstance(self.file, str) else self.file


class _Upload(Spec, frozen=True):
    id: Name = Field(title="Uploaded trace", description="The id that its upload was given.")


class UploadedTrace(Replayed, _Upload, frozen=True):
    """Jobs from a trace that was uploaded to the site."""


def _shape_of(value: Any) -> str:
    if isinstance(value, dict):
        return "<tracefile>" if "file" in value else "<uploadedtrace>"
    return f"<{type(value).__name__.lower()}>" if isinstance(value, Replayed) else "<plain>"


TraceSource = Annotated[
    Annotated[tuple[TraceRow, ...], shape("plain")]
    | Annotated[UploadedTrace, shape("uploadedtrace")]
    | Annotated[SkipJsonSchema[TraceFile], shape("tracefile")],
    Discriminator(_shape_of),
]
