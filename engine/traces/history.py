"""What a trace knows beyond each job's arrival, duration and failures. A column that its file lacks is None."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1


class Outcome(IntEnum):
    DONE = 0
    ERROR = 1
    TIMEOUT = 2  # Only where the source says so.
    INTERRUPTED = 3  # By a shutdown or a crash: no fault of the job.
    UNSEEN = 4  # Its end was not recorded.


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of names."""

    codes: NDArray[np.int32]  # Indexes of `names`, or UNKNOWN.
    names: Sequence[str]


@dataclass(frozen=True)
class Numerals(Sequence[str]):
    """The names "0", "1" and so on. A file's keys have these: theirs are users' data, and there may be millions."""

    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, place: Any) -> Any:
        found = range(self.length)[place]
        return str(found) if isinstance(found, int) else tuple(map(str, found))


@dataclass(frozen=True, eq=False)
class Attempts:
    """Every attempt that was recorded, by job and then by number. Times are on the trace's clock, or UNKNOWN.

    `number` also counts the attempts that were interrupted, and those from before the recording.
    """

    job: NDArray[np.int32]  # Its row in the trace.
    number: NDArray[np.int32]  # From 1. A source that keeps only a job's last attempt leaves numbers out.
    outcome: NDArray[np.int8]
    duration_us: NDArray[np.int64]
    start_us: NDArray[np.int64] | None = None
    due_us: NDArray[np.int64] | None = None  # Of a retry: when its backoff ended.
    worker: Labels | None = None
    queue: Labels | None = None  # Only if some retry went to another queue than its job's.


@dataclass(frozen=True, eq=False)
class History:
    attempts: Attempts | None = None  # None if no job has a start or a row for each attempt.
    queue: Labels | None = None
    key: Labels | None = None
    parent: NDArray[np.int32] | None = None  # The row of the job that enqueued it, or UNKNOWN.
    group: NDArray[np.int32] | None = None  # Jobs that share one are awaited together, as a chord's header is.
    pending: NDArray[np.bool_] | None = None  # It had no outcome when the recording ended.
    # Its arrival was not recorded or it met a gap, so neither its wait nor its lack of an outcome is the real one.
    partial: NDArray[np.bool_] | None = None
    has_arrivals: bool = True  # False if starts stand in for most of them, so that waits were not recorded.
    epoch_us: int | None = None  # The date of time 0.
    end_us: int | None = None  # Of the recording: the last thing in it.
    gaps_us: tuple[tuple[int, int], ...] = ()  # From and to: times in which nothing was recorded.
