"""From the partial results of chunks to cells' results, and from those to the whole result."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import Loss, Spent
from engine.kernel.stats.counting import MAX_ATTEMPTS_COUNTED
from engine.kernel.stats.distributions import CHART_BINS_PER_DOUBLING
from engine.kernel.stats.measuring import FRACTION_UNITS
from engine.kernel.stats.totals import SERIES_UNITS
from engine.metrics import COLUMN, JOB_METRICS, METRICS
from engine.planning.cells import Checkpoint, carry_on
from engine.planning.grid import Grid
from engine.planning.many_cells import collector_paused
from engine.planning.plan import Plan
from engine.planning.resolved_scenario import ResolvedScenario
from engine.results.result import (
    ENGINE_VERSION,
    CellResult,
    Figures,
    LatencyDistribution,
    Result,
    Series,
    WorstWindow,
)
from engine.results.sweeps import SweepPoint, answers
from engine.results.verdict import verdicts
from engine.runner.checks import checks_of
from engine.runner.estimates import Estimates
from engine.runner.overload import overloaded
from engine.runner.partial_result import TOTALS, PartialResult
from engine.runner.series import edges_us
from engine.spec.goals import Figure, Floats

MIN_SIGHTINGS = 16
_LOSS_CAUSES, _PLACES = list(Loss.names().values()), list(Spent.names().values())
_JOB_METRIC_NAMES = [metric.name for metric in JOB_METRICS]
_ATTEMPT_LABELS = [*map(str, range(MAX_ATTEMPTS_COUNTED)), f"{MAX_ATTEMPTS_COUNTED}+"]


def finished_cells(
    plan: Plan, outputs: Iterable[bytes], indexes: Collection[int], checkpoint: Checkpoint = carry_on
) -> dict[int, CellResult]:
    """Those cells by index, from the outputs of `run_chunk` for all their replications so far.

    `checkpoint` is called now and then, and whatever it raises stops the work.
    """
    return cells_of(plan, map(PartialResult.from_bytes, outputs), indexes, checkpoint)


def cells_of(
    plan: Plan, partials: Iterable[PartialResult], indexes: Collection[int], checkpoint: Checkpoint = carry_on
) -> dict[int, CellResult]:
    parts_of: dict[int, list[PartialResult]] = {index: [] for index in sorted(indexes)}
    for partial in partials:
        checkpoint()
        for index in parts_of.keys() & partial.cells.tolist():
            parts_of[index].append(partial)
    found: dict[int, CellResult] = {}
    # Neighbours that went through the same chunks are worked out together.
    blocks = groupby(enumerate(parts_of), key=lambda pair: (pair[1] - pair[0], [*map(id, parts_of[pair[1]])]))
    with collector_paused():
        for _, pairs in blocks:
            block = [index for _, index in pairs]
            parts = [part.of_cells(range(block[0], block[-1] + 1)) for part in parts_of[block[0]]]
            found.update(_cell_results(plan, PartialResult.joined(parts), checkpoint))
    return found


def result(plan: Plan, cells: list[CellResult]) -> Result:
    with collector_paused():
        found = verdicts(plan, cells)
    swept = (
        answers(Grid(plan.experiment), dict(enumerate(map(SweepPoint.of, cells))), found) if plan.requirements else []
    )
    return Result(engine=ENGINE_VERSION, cells=cells, verdicts=found, answers=swept)


def _tidy(values: Floats) -> Floats:
    """Drop the float noise below a nanosecond, but keep a figure that is tiny in itself."""
    size = np.abs(values)
    return np.where(size < 1e-6, np.round(values, 15), np.where(size < 1e6, np.round(values, 9), values))


def _nullable(values: Floats) -> Any:
    nulls = np.isnan(values)
    return np.where(nulls, None, values).tolist() if nulls.any() else values.tolist()  # type: ignore[call-overload]


def _samples(column: Floats) -> Any:
    """Many figures are the same in every run, and one object for them all takes a quarter of the memory."""
    cells, replications = column.shape
    if (column == column[0, 0]).all():
        shared = _tidy(column[0, :1]).tolist()
        return [shared * replications for _ in range(cells)]
    return _nullable(_tidy(column))


def _cell_results(plan: Plan, partial: PartialResult, checkpoint: Checkpoint) -> Iterator[tuple[int, CellResult]]:
    replications, figures = partial.replications.shape[1], list(plan.columns)
    cells = [plan.cells[index] for index in partial.cells]
    estimates = Estimates(plan, [cell.setup for cell in cells], partial.figures[:, :, : len(figures)])
    mean, count = estimates.sample.mean, estimates.sample.count
    means, lows, highs = (_nullable(_tidy(each)) for each in (mean, *estimates.intervals()))
    nulls = (replications - count).tolist()
    samples = []
    for column in estimates.sample.values.transpose(2, 0, 1):
        checkpoint()
        samples.append(_samples(column))
    names, first_window = [figure.name for figure in figures], len(figures) - len(plan.windowed_figures)
    piling = overloaded(partial.backlogs, estimates.has_chance)
    stopped = partial.stopped.sum(axis=1).tolist()
    checks = [checks_of(plan, requirement, estimates, stopped) for requirement in plan.requirements]
    # A run that was stopped without figures has added no counts.
    measured = np.maximum(count[:, COLUMN["jobs"], None], 1)
    attempts, losses = (_tidy(sums / measured).tolist() for sums in (partial.attempt_counts, partial.losses))
    starts = _nullable(_lower_median(partial.figures[:, :, len(figures) :]))
    for row, (index, cell) in enumerate(zip(partial.cells.tolist(), cells, strict=True)):
        resolved, digests = cell.setup.resolved, partial.digests[row, : plan.replications]
        intervals = [None if low is None else (low, high) for low, high in zip(lows[row], highs[row], strict=True)]
        windows = zip(
            figures[first_window:], means[row][first_window:], intervals[first_window:], starts[row], strict=True
        )
        by_type = _by_type(resolved, partial.by_type[row], means[row])
        yield (
            index,
            CellResult.model_construct(  # Validation would copy every figure.
                name=cell.name,
                policy=cell.setup.policy.name,
                values=cell.values,
                workload=hashlib.blake2b(digests.astype("<i8").tobytes(), digest_size=8).hexdigest(),
                replications=replications,
                looks=plan.looks,
                overloaded=bool(piling[row]),
                stopped=stopped[row],
                stop_reason=str(partial.stop_reasons[row]) or None,
                metrics=dict(zip(METRICS, means[row], strict=False)),
                intervals=dict(zip(names[:first_window], intervals, strict=False)),
                nulls={name: times for name, times in zip(names, nulls[row], strict=True) if times},
                by_type=by_type,
                checks=[of_requirement[row] for of_requirement in checks],
                worst_windows=[_worst_window(*each) for each in windows],
                lost_by_cause={cause: jobs for cause, jobs in zip(_LOSS_CAUSES, losses[row], strict=True) if jobs},
                time_spent=_time_spent(by_type, partial.time_spent[row], measured[row, 0]) if plan.has_series else {},
                attempts_per_job={key: jobs for key, jobs in zip(_ATTEMPT_LABELS, attempts[row], strict=True) if jobs},
                latency_distribution=_distribution(partial.latency_counts[row]) if plan.has_series else None,
                series=_series(resolved, partial, row) if plan.has_series else None,
                samples={name: of_cells[row] for name, of_cells in zip(names, samples, strict=True)},
            ),
        )


def _lower_median(values: Floats) -> Floats:
    """Over axis 1 and leaving out nulls, which sort last. It is one of the values."""
    middle = ((~np.isnan(values)).sum(axis=1, keepdims=True) - 1).clip(min=0) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)[:, 0]


def _worst_window(
    figure: Figure, mean: float | None, interval: tuple[float, float] | None, start: float | None
) -> WorstWindow:
    name, seconds = figure.whole_run.name, figure.window
    return WorstWindow(figure=name, seconds=seconds, of_jobs=figure.of_jobs, mean=mean, interval=interval, start=start)


def _time_spent(by_type: dict[str, Figures], sums: Floats, runs: int) -> dict[str, dict[str, float]]:
    """A job type is left out if its jobs were seen too seldom."""
    found = {}
    for (name, figures), places in zip(by_type.items(), sums, strict=False):
        if figures["jobs"] and places[:, 2].sum() >= MIN_SIGHTINGS:
            seconds = (places[:, 0] + places[:, 1] / FRACTION_UNITS) / (runs * figures["jobs"])
            found[name] = {place: float(f"{each:.3g}") for place, each in zip(_PLACES, seconds, strict=True) if each}
    return found


def _by_type(resolved: ResolvedScenario, sums: Floats, whole_cell: list[float | None]) -> dict[str, Figures]:
    means = [whole_cell]
    if len(resolved.job_types) > 1:
        wholes, fractions, counts = sums[: len(resolved.job_types)].transpose(2, 0, 1)
        with np.errstate(invalid="ignore"):
            means = _nullable(_tidy((wholes + fractions / FRACTION_UNITS) / counts))
    return {
        name: dict(zip(_JOB_METRIC_NAMES, row, strict=False))
        for name, row in zip(resolved.type_names, means, strict=True)
    }


def _distribution(counts: NDArray[np.int64]) -> LatencyDistribution:
    # Each filled bin's start and end, so that a line through the points is flat where there are no jobs.
    ends = np.flatnonzero(np.append(counts, 0) + np.append(0, counts))
    doublings, steps = np.divmod(ends, CHART_BINS_PER_DOUBLING)
    seconds = np.ldexp(1 + steps / CHART_BINS_PER_DOUBLING, doublings) / 1e6
    shares = np.concatenate([[0], counts.cumsum()])[ends] / max(counts.sum(), 1)
    return LatencyDistribution(seconds=_tidy(seconds).tolist(), share=np.round(shares, 7).tolist())


def _series(resolved: ResolvedScenario, partial: PartialResult, row: int) -> Series:
    edges = edges_us(resolved)
    edges = edges[: np.searchsorted(edges, partial.horizons_us[row].max(), side="right") + 1]
    means = dict(zip(TOTALS, partial.series[row, : len(edges)].T / partial.replications.shape[1], strict=True))
    seconds = np.diff(edges, prepend=0) / 1e6
    levels = {"backlog": "backlog_area", "ready": "ready_area", "busy": "busy_area", "workers": "worker_area"}
    return Series(
        time=(edges / 1e6).tolist(),
        **{name: np.round(means[total] / SERIES_UNITS, 4).tolist() for name, total in levels.items()},
        **{name: np.round(means[name] / seconds, 6).tolist() for name in ("retries", "done", "lost")},
    )
