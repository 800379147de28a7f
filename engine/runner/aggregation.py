"""From the partial results of chunks to cells' results, and from those to the whole result."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.stats.counting import MAX_ATTEMPTS_COUNTED
from engine.kernel.stats.distributions import CHART_BINS_PER_DOUBLING
from engine.kernel.stats.measuring import COLUMNS, FRACTION_UNITS
from engine.kernel.stats.totals import SERIES_UNITS
from engine.metrics import COLUMN, JOB_METRICS, METRICS
from engine.planning.cells import Checkpoint, carry_on
from engine.planning.many_cells import collector_paused
from engine.planning.plan import Plan
from engine.planning.resolved_scenario import ResolvedScenario
from engine.results.result import ENGINE_VERSION, CellResult, Check, Figures, LatencyDistribution, Result, Series
from engine.results.statistics import t_quantile
from engine.results.verdict import verdicts
from engine.runner.overload import overloaded
from engine.runner.partial_result import TOTALS, PartialResult
from engine.runner.series import edges_us
from engine.spec.goals import Requirement

Floats = NDArray[np.float64]
_JOB_METRIC_NAMES = [metric.name for metric in JOB_METRICS]
_ATTEMPT_LABELS = [*map(str, range(MAX_ATTEMPTS_COUNTED)), f"{MAX_ATTEMPTS_COUNTED}+"]


def finished_cells(plan: Plan, outputs: Iterable[bytes], checkpoint: Checkpoint = carry_on) -> dict[int, CellResult]:
    """By index, the cells whose every replication is among these outputs of `run_chunk`.

    `checkpoint` is called now and then, and whatever it raises stops the work.
    """
    return cells_of(plan, map(PartialResult.from_bytes, outputs), checkpoint)


def cells_of(plan: Plan, partials: Iterable[PartialResult], checkpoint: Checkpoint = carry_on) -> dict[int, CellResult]:
    blocks: dict[int, list[PartialResult]] = {}
    for partial in partials:
        checkpoint()
        blocks.setdefault(int(partial.cells[0]), []).append(partial)
    joined = (PartialResult.joined(parts) for _, parts in sorted(blocks.items()))
    complete = (partial for partial in joined if partial.replications.shape[1] == plan.replications)
    with collector_paused():
        return {index: cell for partial in complete for index, cell in _cell_results(plan, partial, checkpoint)}


def result(plan: Plan, cells: list[CellResult]) -> Result:
    return Result(engine=ENGINE_VERSION, cells=cells, verdicts=verdicts(plan, cells))


def _tidy(values: Floats) -> Floats:
    """Drop the float noise below a nanosecond."""
    return np.where(np.abs(values) < 1e6, np.round(values, 9), values)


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


def _mean_and_error(samples: Floats) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Over axis 1 and leaving out nulls: the mean, its standard error, and how many there were."""
    known = ~np.isnan(samples)
    count = known.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        # A running sum has one order of additions whatever the array's shape.
        terms = np.where(known, samples, 0)
        mean = terms.cumsum(axis=1, out=terms)[:, -1] / count
        terms[:] = 0
        np.square(np.subtract(samples, mean[:, None], out=terms, where=known), out=terms)
        squares = terms.cumsum(axis=1, out=terms)[:, -1]
        return mean, np.sqrt(squares / (count - 1) / count), count


def _margins(errors: Floats, counts: NDArray[np.int64], tail: float) -> Floats:
    distinct, places = np.unique(counts, return_inverse=True)
    factors = np.array([t_quantile(tail, count - 1) if count > 1 else np.nan for count in distinct.tolist()])
    margins: Floats = errors * factors[places].reshape(counts.shape)
    return margins


def _checks(plan: Plan, requirement: Requirement, partial: PartialResult) -> list[Check]:
    samples = partial.figures[:, :, plan.column_of(requirement.figure)]
    if requirement.of_jobs:
        with np.errstate(invalid="ignore", divide="ignore"):
            samples = samples / requirement.figure.total(lambda part: partial.figures[:, :, plan.column_of(part)])
    mean, error, count = _mean_and_error(np.where(np.isfinite(samples), samples, np.nan))
    margin = np.nan_to_num(_margins(error, count, 0.05))
    bounds = mean + margin if requirement.is_ceiling else mean - margin
    bounds = np.where(count == samples.shape[1], np.round(bounds, 12), np.nan)
    return [
        Check(requirement=requirement.text, bound=bound, met=bound is not None and ended and requirement.allows(bound))
        for bound, ended in zip(_nullable(bounds), (partial.stopped.sum(axis=1) == 0).tolist(), strict=True)
    ]


def _cell_results(plan: Plan, partial: PartialResult, checkpoint: Checkpoint) -> Iterator[tuple[int, CellResult]]:
    replications = plan.replications
    cells = [plan.cells[index] for index in partial.cells]
    mean, error, count = _mean_and_error(partial.figures)
    margin = _margins(error, count, 0.025)
    means = _nullable(_tidy(mean[:, :COLUMNS]))
    lows = _nullable(_tidy(np.maximum(mean - margin, 0)))
    units = [metric.unit for metric in (*METRICS.values(), *(figure.metric for figure in plan.typed_figures))]
    highs = _nullable(_tidy(np.minimum(mean + margin, [1 if unit == "share" else np.inf for unit in units])))
    nulls = (replications - count).tolist()
    samples = []
    for column in partial.figures.transpose(2, 0, 1):
        checkpoint()
        samples.append(_samples(column))
    sample_names = [*METRICS, *(figure.name for figure in plan.typed_figures)]
    piling = overloaded(partial.backlogs, mean[:, COLUMN["jobs"]], np.array([cell.setup.has_chance for cell in cells]))
    checks = [_checks(plan, requirement, partial) for requirement in plan.requirements]
    # A run that was stopped without figures has added no counts.
    attempts = _tidy(partial.attempt_counts / np.maximum(count[:, COLUMN["jobs"], None], 1)).tolist()
    stopped = partial.stopped.sum(axis=1).tolist()
    for row, (index, cell) in enumerate(zip(partial.cells.tolist(), cells, strict=True)):
        resolved = cell.setup.resolved
        yield (
            index,
            CellResult.model_construct(  # Validation would copy every figure.
                name=cell.name,
                policy=cell.setup.policy.name,
                values=cell.values,
                workload=hashlib.blake2b(partial.digests[row].astype("<i8").tobytes(), digest_size=8).hexdigest(),
                overloaded=bool(piling[row]),
                stopped=stopped[row],
                stop_reason=str(partial.stop_reasons[row]) or None,
                metrics=dict(zip(METRICS, means[row], strict=True)),
                intervals={
                    name: None if low is None else (low, high)
                    for name, low, high in zip(sample_names, lows[row], highs[row], strict=True)
                },
                nulls={name: times for name, times in zip(sample_names, nulls[row], strict=True) if times},
                by_type=_by_type(resolved, partial.by_type[row], means[row]),
                checks=[of_requirement[row] for of_requirement in checks],
                attempts_per_job={key: jobs for key, jobs in zip(_ATTEMPT_LABELS, attempts[row], strict=True) if jobs},
                latency_distribution=_distribution(partial.latency_counts[row]) if plan.has_series else None,
                series=_series(resolved, partial, row) if plan.has_series else None,
                samples={name: of_cells[row] for name, of_cells in zip(sample_names, samples, strict=True)},
            ),
        )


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
    filled = np.flatnonzero(counts)
    # Each filled bin's start and end, so that a line through the points is flat where there are no jobs.
    ends = np.union1d(filled, filled + 1)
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
