"""A trace as an .npz file. Layout 1 has only the jobs' own columns, and layout 2 adds their history."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN, Attempts, History, Labels, Numerals, Outcome
from engine.traces.trace import MAX_US, Trace

LAYOUT = 2
_AS_STEPS = ("gap_us", "attempt_job", "attempt_start_us")  # Kept as differences, which pack far better.
_MAX_INT = 2**31 - 1


def to_bytes(trace: Trace) -> bytes:
    """Workers are numbered, since a stored trace can be shared and a replay needs only to tell them apart."""
    history, attempts = trace.history, trace.history.attempts
    labels = {"queue": history.queue, "key": history.key}
    labels |= {"attempt_worker": attempts.worker, "attempt_queue": attempts.queue} if attempts else {}
    names = {name: len(e.names) if isinstance(e.names, Numerals) else e.names for name, e in labels.items() if e}
    if attempts and attempts.worker:
        names["attempt_worker"] = tuple(f"worker {number + 1}" for number in range(len(attempts.worker.names)))
    about = {"layout": LAYOUT, "types": trace.types, "names": names}
    about |= {name: getattr(history, name) for name in ("has_arrivals", "epoch_us", "end_us", "gaps_us")}
    columns = {name: getattr(trace, name) for name in ("duration_us", "type", "failures", "failed")}
    columns |= {name: getattr(history, name) for name in ("parent", "group", "pending", "partial")}
    columns |= {name: each.codes for name, each in labels.items() if each}
    for name in ("job", "number", "outcome", "duration_us", "start_us", "due_us") if attempts else ():
        columns[f"attempt_{name}"] = getattr(attempts, name)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("trace.json", json.dumps(about))
        for name, column in ({"gap_us": trace.at_us} | columns).items():
            if column is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    stored = np.diff(column, prepend=column.dtype.type(0)) if name in _AS_STEPS else column
                    np.save(member, stored.astype(stored.dtype.newbyteorder("<"), copy=False))
    return content.getvalue()


def from_bytes(content: bytes) -> Trace:
    """Raises ValueError. The kernel checks no bounds, so this does."""
    try:
        with np.load(io.BytesIO(content)) as stored:
            about = json.loads(stored["trace.json"])
            if about["layout"] in (1, LAYOUT):
                return _trace(stored, about)
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, OSError, zipfile.BadZipFile, zlib.error):
        pass
    raise ValueError("is damaged, or is no trace that this version of QueueLab stored")


class _Table:
    """Columns of one length."""

    def __init__(self, stored: Mapping[str, Any], about: dict[str, Any], prefix: str = "") -> None:
        self._stored, self._names, self._prefix = stored, about.get("names", {}), prefix
        self._shape: tuple[int, ...] = ()

    def column(self, name: str, dtype: str, low: int = 0, high: int = 1) -> NDArray[Any]:
        column: NDArray[Any] = self._stored[self._prefix + name].astype(dtype, casting="no")
        column = np.cumsum(column, dtype=dtype) if self._prefix + name in _AS_STEPS else column
        self._shape = self._shape or (column.size,)
        _require(column.shape == self._shape and low <= column.min() and column.max() <= high)
        return column

    def optional(self, name: str, dtype: str, low: int = 0, high: int = 1) -> NDArray[Any] | None:
        return self.column(name, dtype, low, high) if self._prefix + name in self._stored else None

    def labels(self, name: str) -> Labels | None:
        if self._prefix + name not in self._names:
            return None
        stated = self._names[self._prefix + name]
        names = Numerals(stated) if type(stated) is int and 0 < stated <= self._shape[0] else _texts(stated)
        return Labels(self.column(name, "<i4", UNKNOWN, len(names) - 1), names)


def _trace(stored: Mapping[str, Any], about: dict[str, Any]) -> Trace:
    jobs, types = _Table(stored, about), _texts(about["types"])
    at_us = jobs.column("gap_us", "<i8", 0, MAX_US)
    epoch_us, end_us = about.get("epoch_us"), about.get("end_us")
    gaps_us = tuple((start, end) for start, end in about.get("gaps_us", ()))
    times = [epoch_us or 0, end_us or 0, *(time for gap in gaps_us for time in gap)]
    _require(all(type(time) is int and 0 <= time < 2**62 for time in times) and all(a <= b for a, b in gaps_us))
    history = History(
        attempts=_attempts(_Table(stored, about, "attempt_"), len(at_us)) if "attempt_job" in stored else None,
        queue=jobs.labels("queue"),
        key=jobs.labels("key"),
        parent=jobs.optional("parent", "<i4", UNKNOWN, len(at_us) - 1),
        group=jobs.optional("group", "<i4", UNKNOWN, len(at_us) - 1),
        pending=jobs.optional("pending", "?"),
        partial=jobs.optional("partial", "?"),
        has_arrivals=bool(about.get("has_arrivals", True)),
        epoch_us=epoch_us,
        end_us=end_us,
        gaps_us=gaps_us,
    )
    return Trace(
        at_us,
        jobs.column("duration_us", "<i8", UNKNOWN, MAX_US),
        jobs.column("type", "<i4", 0, len(types) - 1),
        jobs.column("failures", "<i4", 0, _MAX_INT),
        jobs.column("failed", "?"),
        types,
        history=history,
    )


def _attempts(table: _Table, jobs: int) -> Attempts:
    job = table.column("job", "<i4", 0, jobs - 1)
    _require((job[1:] >= job[:-1]).all())
    return Attempts(
        job,
        table.column("number", "<i4", 1, _MAX_INT),
        table.column("outcome", "i1", 0, max(Outcome)),
        table.column("duration_us", "<i8", UNKNOWN, MAX_US),
        table.optional("start_us", "<i8", UNKNOWN, MAX_US),
        table.optional("due_us", "<i8", UNKNOWN, MAX_US),
        table.labels("worker"),
        table.labels("queue"),
    )


def _texts(names: Any) -> tuple[str, ...]:
    _require(isinstance(names, list) and all(isinstance(name, str) for name in names))
    return tuple(names)


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
