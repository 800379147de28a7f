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
    """One job, listed outright."""

    at: Seconds = Field(title="Arrives at", description="When it arrives.")
    duration: Seconds = Field(title="Duration", description="How long it runs.")
    type: Name | None = Field(
        default=None,
        title="Job type",
        description='If left out, the only declared type, or else "job". An undeclared type gets the defaults.',
    )
    failures: Count = Field(default=0, title="Failures", description="Its first so many attempts end in an error.")
    key: Key | None = Field(default=None, title="Key", description="Text or a number. Drawn from its type if left out.")


class TraceMapping(Spec, frozen=True):
    """A file's columns, and how to read them. What is left out is worked out; a column of "none" is not read."""

    arrival: Name | None = Field(
        default=None, title="Arrival", description='When a job was enqueued. A date and a time apart are "DATE + TIME".'
    )
    start: Name | None = Field(default=None, title="Start", description="When it started.")
    end: Name | None = Field(default=None, title="End", description="When it ended.")
    duration: Name | None = Field(default=None, title="Duration", description="How long it ran.")
    status: Name | None = Field(default=None, title="Status", description="How it ended.")
    type: Name | None = Field(default=None, title="Job type", description="Its kind.")
    attempts: Name | None = Field(default=None, title="Attempts", description="How often it was tried.")
    retries: Name | None = Field(default=None, title="Retries", description="How often it was tried again.")
    queue: Name | None = Field(default=None, title="Queue", description="Where it waited.")
    worker: Name | None = Field(default=None, title="Worker", description="The process or host that ran it.")
    key: Name | None = Field(default=None, title="Key", description="Its tenant, account or other key.")
    id: Name | None = Field(default=None, title="Job id", description="What the rows of one job share.")
    parent: Name | None = Field(default=None, title="Parent", description="The id of the job that enqueued it.")
    count: Name | None = Field(
        default=None, title="Count", description="How many jobs arrived, where a row stands for an interval."
    )
    time_unit: TimeUnit | None = Field(
        default=None, title="Time unit", description="Of times that are numbers, and of durations that name no unit."
    )
    duration_unit: TimeUnit | None = Field(
        default=None, title="Duration unit", description="Of durations, where it differs from the time unit."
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
        default=None, title="Separator", description="What stands between the columns."
    )
    sheet: Name | None = Field(default=None, title="Sheet", description="Of a workbook. If left out, the longest.")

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
        description='What they do after the failures that were recorded. With "draw", any attempt that was not '
        "recorded fails as often as the recorded ones of its type did.",
    )
    durations: Duration | None = Field(
        default=None,
        title="Missing durations",
        description="For a job with none recorded, unless its job type sets one.",
    )
    incidents: tuple[RecordedIncident, ...] = Field(
        default=(),
        max_length=1000,
        title="Recorded incidents",
        description="Outages and slowdowns that it was recorded in. Their effects are taken out of its jobs.",
    )
    timeouts: dict[Name, PositiveSeconds] = Field(
        default_factory=dict,
        title="Recorded timeouts",
        description="By job type. An attempt that failed after this long was cut off, and would have run longer.",
    )
    default_type: Name | None = Field(
        default=None,
        title="Default type",
        description='Of the jobs that have none. If left out, the only declared type, or else "job".',
    )
    skip: Seconds = Field(
        default=0,
        title="Skip",
        description="Leave out the jobs that arrived before this, and play the rest from time 0.",
    )
    length: PositiveSeconds | None = Field(
        default=None, title="Length", description="Leave out the jobs that arrived later than this after the skip."
    )
    resample: PositiveSeconds | None = Field(
        default=None,
        title="Resample",
        description="Cut it into stretches of about this length, and play those in a new order in each replication.",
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
    """Jobs from the trace library."""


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
