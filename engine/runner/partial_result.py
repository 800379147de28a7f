"""What the runs of one piece come to. Every sum in it is exact, so pieces add up the same however they are cut."""

import io
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from engine.kernel.stats.backlog_samples import PILE_CHECKS
from engine.kernel.stats.measuring import COLUMNS, LATENCY_BINS, MAX_ATTEMPTS_COUNTED
from engine.kernel.tables import WORK_TABLES
from engine.metrics import JOB_METRICS
from engine.planning.plan import Chunk, Plan
from engine.runner.series import MAX_EDGES

TOTALS = list(WORK_TABLES["samples"].blank)
# Floats add exactly while they are whole numbers, so fractions are counted in these units.
FRACTION_UNITS = 2.0**32
SERIES_UNITS = 1e4


@dataclass
class PartialResult:
    """Each array's first axis is the cell."""

    cells: NDArray[np.int64]
    # These have a second axis, of replications.
    replications: NDArray[np.int64]
    figures: NDArray[np.float64]  # Every metric, then the plan's `typed_figures`.
    piles: NDArray[np.float32]
    digests: NDArray[np.int64]
    stopped: NDArray[np.bool_]
    horizons_us: NDArray[np.int64]  # How far the series are worth showing.
    # These are sums over the replications.
    by_type: NDArray[np.float64]  # Whole parts, fractions and counts, by type and metric. Empty if there is one type.
    attempt_counts: NDArray[np.int64]
    latency_counts: NDArray[np.int64]
    series: NDArray[np.float64]

    @classmethod
    def blank(cls, plan: Plan, chunk: Chunk) -> Self:
        cells, runs = len(chunk.cells), (len(chunk.cells), len(chunk.replications))
        types = max(len(plan.cells[index].setup.resolved.job_types) for index in chunk.cells)
        return cls(
            cells=np.array(chunk.cells),
            replications=np.tile(chunk.replications, (cells, 1)),
            figures=np.empty((*runs, COLUMNS + len(plan.typed_figures))),
            piles=np.empty((*runs, PILE_CHECKS + 1), np.float32),
            digests=np.empty(runs, np.int64),
            stopped=np.empty(runs, np.bool_),
            horizons_us=np.zeros(runs, np.int64),
            by_type=np.zeros((cells, 3, types if types > 1 else 0, len(JOB_METRICS))),
            attempt_counts=np.zeros((cells, MAX_ATTEMPTS_COUNTED + 1), np.int64),
            latency_counts=np.zeros((cells, LATENCY_BINS * plan.has_series), np.int64),
            series=np.zeros((cells, MAX_EDGES * plan.has_series, len(TOTALS))),
        )

    def add_types(self, cell: int, figures: NDArray[np.float64]) -> None:
        known = ~np.isnan(figures)
        fractions, wholes = np.modf(np.where(known, figures, 0))
        self.by_type[cell, :, : len(figures)] += wholes, np.rint(fractions * FRACTION_UNITS), known

    def add_series(self, cell: int, totals: NDArray[np.float64], edges_us: NDArray[np.int64]) -> None:
        """`totals` are running totals at the edges: first the areas, then three counts."""
        gains = totals.copy()
        gains[1:] -= totals[:-1]
        gains[:, :-3] *= (SERIES_UNITS / np.diff(edges_us, prepend=0))[:, None]
        self.series[cell, : len(gains)] += np.rint(gains)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of pieces of the same cells, in any order."""
        parts = sorted(parts, key=lambda part: int(part.replications[0, 0]))
        arrays: dict[str, Any] = {"cells": parts[0].cells}
        for name in ("replications", "figures", "piles", "digests", "stopped", "horizons_us"):
            arrays[name] = np.concatenate([getattr(part, name) for part in parts], axis=1)
        for name in ("by_type", "attempt_counts", "latency_counts", "series"):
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
