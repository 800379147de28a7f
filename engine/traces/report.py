"""What reading a file found. It holds none of the file's values, so it can be stored."""

from pydantic import BaseModel, Field

from engine.spec.errors import Problem
from engine.units import counted


class SkippedRow(BaseModel, frozen=True):
    line: int = Field(description="Its line or, in one JSON document, its place among the records.")
    reason: str
    file: str = Field(default="", description="Its file's name, if there were several.")


class Note(BaseModel, frozen=True):
    option: str = Field(description="The option that changes it, if any.")
    message: str


class Report(BaseModel, frozen=True):
    jobs: int
    span: float = Field(description="Seconds from the first arrival to the last.")
    duration_mean: float | None = Field(description="Over the jobs that have a duration. Null if none has.")
    duration_p95: float | None
    failed: int = Field(description="Jobs that ended in failure.")
    skipped: int = Field(description="Rows that could not be used.")
    failed_attempts: int
    without_duration: int = Field(description="Jobs that have no duration, for which one is drawn.")
    job_types: int
    format: str
    columns: dict[str, list[str]] = Field(description="The columns that were read, by what they were read as.")
    line_word: str = Field(description='What `line` counts: "line" or "record".')
    skipped_rows: list[SkippedRow] = Field(description="The first of them.")
    notes: list[Note] = Field(description="What was assumed.")

    def remarks(self) -> list[Problem]:
        """What whoever replays the trace should know."""
        # Only the scenario can tell whether missing durations matter.
        notes = [note for note in self.notes if note.option != "duration"]
        remarks = [Problem((note.option,) if note.option else (), note.message) for note in notes]
        if self.skipped:
            first = self.skipped_rows[0]
            where = f"{self.line_word} {first.line:,}{first.file and f' of {first.file}'}, {first.reason}"
            remarks.insert(0, Problem((), f"{counted(self.skipped, 'row')} could not be used. The first, {where}."))
        return remarks
