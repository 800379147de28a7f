"""What the runs of one chunk come to. Every sum in it is exact, so chunks add up the same however they are cut."""

import io
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from engine.kernel.state.fields import fields_of
from engine.kernel.state.stats import Totals
from engine.kernel.stats.backlog_samples import PARTS
from engine.kernel.stats.counting import MAX_ATTEMPTS_COUNTED
from engine.kernel.stats.distributions import CHART_BINS
from engine.kernel.stats.measuring import COLUMNS, JOB_COLUMNS, LOSSES
from engine.kernel.stats.time_spent import PLACES
from engine.kernel.stats.totals import MAX_EDGES

TOTALS = list(fields_of(Totals))


@dataclass
class PartialResult:
    """Each array's first axis is the cell."""

    cells: NDArray[np.int64]
    stop_reasons: NDArray[np.str_]  # Of the cell's first run that was stopped, or empty.
    # These have a second axis, of replications.
    replications: NDArray[np.int64]
    figures: NDArray[np.float64]  # Every metric, the plan's `extra_figures`, and when each worst window began.
    backlogs: NDArray[np.float32]
    digests: NDArray[np.int64]
    stopped: NDArray[np.bool_]
    horizons_us: NDArray[np.int64]  # How far the series are worth showing.
    # These are sums over the replications.
    by_type: NDArray[np.float64]  # By type and metric: whole parts, fractions and counts. Empty if there is one type.
    attempt_counts: NDArray[np.int64]
    losses: NDArray[np.int64]
    time_spent: NDArray[np.float64]  # By type and place: whole seconds, fractions and sightings.
    latency_counts: NDArray[np.int64]
    series: NDArray[np.float64]

    @classmethod
    def blank(
        cls,
        cells: range = range(1),
        replications: range = range(1),
        types: int = 1,
        extra_columns: int = 0,
        has_series: bool = False,
    ) -> Self:
        count, runs = len(cells), (len(cells), len(replications))
        return cls(
            cells=np.array(cells),
            stop_reasons=np.full(count, ""),
            replications=np.tile(replications, (count, 1)),
            figures=np.empty((*runs, COLUMNS + extra_columns)),
            backlogs=np.empty((*runs, PARTS + 1), np.float32),
            digests=np.empty(runs, np.int64),
            stopped=np.zeros(runs, np.bool_),
            horizons_us=np.zeros(runs, np.int64),
            by_type=np.zeros((count, types if types > 1 else 0, JOB_COLUMNS, 3)),
            attempt_counts=np.zeros((count, MAX_ATTEMPTS_COUNTED + 1), np.int64),
            losses=np.zeros((count, LOSSES), np.int64),
            time_spent=np.zeros((count, types, PLACES * has_series, 3)),
            latency_counts=np.zeros((count, CHART_BINS * has_series), np.int64),
            series=np.zeros((count, MAX_EDGES * has_series, len(TOTALS))),
        )

    def kernel_tables(self) -> dict[str, NDArray[Any]]:
        """The arrays that the kernel writes, by their names in its state."""
        return {
            "run_figures": self.figures,
            "run_backlogs": self.backlogs,
            "run_digests": self.digests,
            "run_horizons": self.horizons_us,
            "type_sums": self.by_type,
            "attempt_sums": self.attempt_counts,
            "loss_sums": self.losses,
            "time_sums": self.time_spent,
            "latency_sums": self.latency_counts,
            "series_sums": self.series,
        }

    def add_stop(self, cell: int, replication: int, reason: str) -> None:
        self.stopped[cell, replication] = True
        if not self.stop_reasons[cell]:
            self.stop_reasons = np.where(np.arange(len(self.cells)) == cell, reason, self.stop_reasons)

    def of_cells(self, cells: range) -> Self:
        first = int(self.cells[0])
        rows = slice(cells.start - first, cells.stop - first)
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of chunks of the same cells, in any order."""
        parts = sorted(parts, key=lambda part: int(part.replications[0, 0]))
        reasons = zip(*(part.stop_reasons.tolist() for part in parts), strict=True)
        arrays: dict[str, Any] = {"cells": parts[0].cells}
        arrays["stop_reasons"] = np.array([next(filter(None, of_cell), "") for of_cell in reasons])
        for name in ("replications", "figures", "backlogs", "digests", "stopped", "horizons_us"):
            arrays[name] = np.concatenate([getattr(part, name) for part in parts], axis=1)
        for name in ("by_type", "attempt_counts", "losses", "time_spent", "latency_counts", "series"):
            arrays[name] = sum(getattr(part, name) for part in parts)
        return cls(**arrays)

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez_compressed(content, **{field.name: getattr(self, field.name) for field in fields(self)})
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**arrays)
