"""The lines of logs and recordings, gathered so that all the events of a job can be read together."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from typing import IO, get_args

import numpy as np
import polars as pl

from engine.traces.clock import HOUR, SECOND
from engine.traces.formats import Happening
from engine.traces.statuses import read_states
from engine.traces.tables import ROW
from engine.traces.values import Values

EVENT = pl.Enum(get_args(Happening))
HAPPENING = "\0happening"  # No column of a file has this name.
EVENTS_AT_ONCE = 1_000_000
PARTS = 32
MAX_HALT_US = 10 * SECOND  # From a worker's saying that it stops its jobs to their ends.


def happenings(values: Values, frame: pl.DataFrame) -> pl.Series:
    """Null for the lines of a log that are not about jobs."""
    format = values.columns.format
    assert format
    texts = frame[values.name("event")]
    found = texts.replace_strict(format.events, default=None, return_dtype=EVENT)
    found = found.set(texts.str.contains(f"^{format.halt}").fill_null(False), "halted") if format.halt else found
    return found.alias(HAPPENING)


def of_events(values: Values) -> pl.DataFrame:
    """A row for each of the batch's, faulty or not."""
    format = values.columns.format
    assert format
    time = pl.col("time")
    events = pl.DataFrame(
        {role: values.time(role) for role in ("time", "heard", "until", "arrival", "ready")}
        | {role: values.duration(role) for role in ("duration", "wait")}
        | {
            ROW: values.frame[ROW],
            "event": values.frame[HAPPENING],
            "retries": values.count("retries"),
            "said": read_states(values)[0],
            "timed_out": values.text("timed_out") == "true",
        }
    ).with_columns(is_exact=format.is_exact)
    # Celery's receiver shifts the times of a host in another zone by whole hours.
    shift = ((time - pl.col("heard")) / HOUR).round().cast(pl.Int64) * HOUR
    events = events.with_columns(time=time - shift.fill_null(0)).drop("heard")
    if "status" in values.columns.chosen and not values.has("status"):
        failed = pl.col("event").is_in(["failed", "retried"])
        events = events.with_columns(
            event=pl.when(failed).then(pl.lit("succeeded", EVENT)).otherwise("event"), reads_failures=False
        )
    return events


class EventLog:
    """Beyond a million events they go to temporary files, so memory does not grow with their number."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._frames: list[pl.DataFrame] = []
        self._spilled: list[tuple[IO[bytes], list[int]]] = []  # For each part: a file, and the sizes of its frames.
        self._count = 0
        self.halts: list[pl.DataFrame] = []
        self.first_us: int | None = None
        self.last_us: int | None = None
        self.has_starts = self.has_types = False

    def add(self, events: pl.DataFrame) -> list[tuple[int, int]]:
        """Gives the gaps that they tell of."""
        event = pl.col("event")
        low, high = events.select(low=pl.min("time"), high=pl.max_horizontal(pl.max("time"), pl.max("until"))).row(0)
        if low is not None:
            self.first_us = low if self.first_us is None else min(low, self.first_us)
            self.last_us = high if self.last_us is None else max(high, self.last_us)
        gaps = events.filter(event == "gap", pl.col("until") > pl.col("time")).select("time", "until").rows()
        self.halts.append(events.filter(event == "halted").select("worker", halt="time").drop_nulls())
        events = events.filter(~event.is_in(["gap", "bound", "halted"])).drop("until")
        self.has_starts |= (events["event"] == "started").any()
        self.has_types |= events["type"].count() > 0
        self._frames.append(events)
        self._count += events.height
        if self._count > EVENTS_AT_ONCE:
            self._spill()
        return gaps

    def _spill(self) -> None:
        while len(self._spilled) < PARTS:
            self._spilled.append((self._stack.enter_context(tempfile.TemporaryFile()), []))  # noqa: SIM115
        events = pl.concat(self._frames, how="diagonal")
        self._frames, self._count = [], 0
        parts = (events["id"].hash() % PARTS).cast(pl.UInt8).to_numpy()
        events = events.select(each for each in events if each.count()).rechunk()
        for part, (file, sizes) in enumerate(self._spilled):
            if len(places := np.flatnonzero(parts == part)):
                sizes.append(file.write(events[places].write_ipc(None).getbuffer()))

    def parts(self) -> Iterator[pl.DataFrame]:
        """Each has all the events of some jobs, and lacks the columns in which they have no value."""
        if self._spilled and self._frames:
            self._spill()
        frames, self._frames = self._frames, []
        for file, sizes in self._spilled:
            file.seek(0)
            frames += [pl.read_ipc(BytesIO(file.read(size))) for size in sizes]
            file.close()
            if sum(frame.height for frame in frames) > EVENTS_AT_ONCE / 2:
                yield pl.concat(frames, how="diagonal", rechunk=True)
                frames = []
        if frames:
            yield pl.concat(frames, how="diagonal", rechunk=True)
