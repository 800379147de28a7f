"""The backtest of a trace. One piece of code measures the recorded jobs and the simulated ones."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from engine.importing.backtest import ALL_JOBS, LEAST_SECONDS, Backtest, Course, Row
from engine.importing.windows import Window
from engine.planning.plan import plan
from engine.simulation import JobTimes, job_times
from engine.spec.experiment import Experiment
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.loader import TraceLoader
from engine.traces.own_attempts import Places, succeeded
from engine.traces.trace import Trace, grouped

Floats = NDArray[np.float64]

JOBS_SIMULATED = 400_000
MAX_REPLICATIONS = 20
MAX_TYPES, MAX_COURSES = 50, 12
MIN_JOBS_FOR_A_TIME, MIN_JOBS_FOR_A_P95 = 5, 40
STEPS = 120
RUN_ON = 30  # Times as long as the recording, for a model that is far slower than the real system.


def recorded_times(trace: Trace, delays: Sequence[float]) -> JobTimes:
    """A trace has a job arrive when it fell due, and a model before its type's delay."""
    history, at = trace.history, trace.at_us / 1e6
    waited, ended = np.full((2, len(trace)), np.nan)
    if (attempts := history.attempts) and attempts.start_us is not None and history.has_arrivals:
        has_start = attempts.start_us != UNKNOWN
        first = np.flatnonzero(has_start & (attempts.number == 1))
        waited[attempts.job[first]] = np.maximum(attempts.start_us[first] / 1e6 - at[attempts.job[first]], 0)
        over = np.flatnonzero(has_start & (attempts.duration_us != UNKNOWN) & (attempts.outcome <= Outcome.TIMEOUT))
        ended[attempts.job[over]] = (attempts.start_us[over] + attempts.duration_us[over]) / 1e6
    if history.partial is not None:
        waited[history.partial] = ended[history.partial] = np.nan
    is_done = succeeded(trace)
    if history.partial is not None:
        is_done = is_done | (history.partial & ~trace.failed)  # It is not known to be unfinished.
    ended[~(is_done | trace.failed)] = np.nan
    retries = np.maximum(trace.failures.astype(np.intp) - ~is_done, 0)
    arrived = at - np.array(delays)[trace.type]
    return JobTimes(trace.type.astype(np.intp), arrived, waited, ended, is_done, trace.failed, retries)


def backtest_jobs(
    data: Experiment, window: Window, names: Sequence[str], delays: Mapping[str, float], slack: float
) -> Backtest:
    """The experiment's first cell meets the window's jobs. The trace's clock cannot resolve `slack`."""
    trace = window.trace
    real = recorded_times(trace, [delays.get(name, 0) for name in names])
    has_ends = bool(np.count_nonzero(~np.isnan(real.ended)) > len(trace) / 2)
    if not has_ends and np.isnan(real.waited).all() and not trace.failed.any():
        return Backtest()
    first, last = float(real.arrived.min()), max(float(np.nanmax(real.ended, initial=0)), trace.last_arrival)
    is_cut = trace.history.pending is not None and trace.history.pending.any() and window.is_whole
    until = max((trace.history.end_us or 0) / 1e6, last) if is_cut else min(last + RUN_ON * (last - first + 60), 1e10)
    experiment = data.model_copy(update={"scenario": data.scenario.model_copy(update={"until": until})})
    experiment._trace_loader = TraceLoader(given=trace)
    planned = plan(experiment.model_copy(update={"replications": 1}))
    count = min(max(JOBS_SIMULATED // len(trace), 1), MAX_REPLICATIONS)
    measure = _Measure(
        real, names, window.measured_from, np.linspace(max(first, window.measured_from), last, STEPS + 1), has_ends
    )
    recorded = measure.of(real, names)
    runs = [measure.of(each, planned.cells[0].setup.resolved.type_names) for each in job_times(planned, count)]
    rows = []
    for (name, metric), value in recorded[0].items():
        found = [figures[name, metric] for figures, _ in runs if (name, metric) in figures]
        if (
            metric in ("lost", "retries", "unfinished")
            and not (value or any(found))
            and (metric != "lost" or not has_ends)
        ):
            continue
        # The p95 of a few jobs is their longest, and among many types chance would have some of those miss.
        if (
            metric.endswith("p95")
            and name != ALL_JOBS
            and len(names) > 1
            and recorded[0][name, "jobs"] < MIN_JOBS_FOR_A_P95
        ):
            continue
        # Times that are all too short for the clock would match whatever the model.
        if "_p" in metric and slack > LEAST_SECONDS and max(value, *found, 0) <= slack:
            continue
        # A wait that is small beside the job's own time is of no account.
        own = recorded[0].get((name, "latency_p50"), 0) / 20 if metric.startswith("wait") else 0
        rows.append(Row.of(name, metric, value, found, max(slack, own) if "_p" in metric else 0))
    rows = [_of_mixture(row, rows, recorded[0], names) for row in rows]
    courses = [
        Course(
            type=name,
            label="Jobs that have arrived and have no outcome",
            times=np.round(measure.edges[1:], 6).tolist(),
            recorded=np.round(course, 2).tolist(),
            simulated=np.round(np.median([own[name] for _, own in runs], axis=0), 2).tolist(),
        )
        for name, course in recorded[1].items()
    ]
    span = None if window.is_whole else (window.measured_from, trace.last_arrival)
    return Backtest(rows=rows, courses=courses, replications=count, window=span)


_Figures = dict[tuple[str, str], float]
_Courses = dict[str, Floats]


def _of_mixture(row: Row, rows: Sequence[Row], recorded: _Figures, names: Sequence[str]) -> Row:
    """A percentile of all jobs may lie in the gap between quick and slow types, where a few jobs move it far."""
    if row.matches or row.type != ALL_JOBS or "_p" not in row.metric or len(names) > MAX_TYPES:
        return row
    times = [each for each in rows if each.type != ALL_JOBS and each.metric[:-4] == row.metric[:-4]]
    compared = {each.type for each in times if each.metric == row.metric}
    is_covered = all(name in compared for name in names if (name, row.metric) in recorded)
    return row.model_copy(update={"matches": bool(times) and is_covered and all(each.matches for each in times)})


class _Measure:
    """Of the commonest types, and of all jobs."""

    def __init__(self, real: JobTimes, names: Sequence[str], since: float, edges: Floats, has_ends: bool) -> None:
        commonest = np.argsort(-np.bincount(real.type, minlength=len(names)), kind="stable")[:MAX_TYPES]
        self._names = [names[kind] for kind in commonest.tolist()]
        self._since, self.edges, self._has_ends = since, edges, has_ends
        self._with_all = len(names) > 1

    def of(self, jobs: JobTimes, names: Sequence[str]) -> tuple[_Figures, _Courses]:
        rows = np.flatnonzero(jobs.arrived >= self._since) if self._since else np.arange(len(jobs.type))
        of_type = dict(zip(names, grouped(rows, jobs.type[rows], len(names)), strict=True))
        # A fit may have gathered the rarest types into one.
        groups = {name: of_type.get(name, rows[:0]) for name in self._names} | (
            {ALL_JOBS: rows} if self._with_all else {}
        )
        figures = {
            (name, key): value for name, own in groups.items() for key, value in self._figures(jobs, own).items()
        }
        charted = [*[ALL_JOBS] * self._with_all, *self._names[:MAX_COURSES]] if self._has_ends else []
        return figures, {name: self._backlog(jobs, groups[name]) for name in charted}

    def _figures(self, jobs: JobTimes, rows: Places) -> dict[str, float]:
        is_done, is_lost = jobs.is_done[rows], jobs.is_lost[rows]
        found = {"jobs": len(rows), "lost": is_lost.sum(), "retries": jobs.retries[rows].sum()}
        found["unfinished"] = np.count_nonzero(~(is_done | is_lost))
        for name, times in ("wait", jobs.waited[rows]), ("latency", (jobs.ended[rows] - jobs.arrived[rows])[is_done]):
            if len(known := times[~np.isnan(times)]) >= max(min(MIN_JOBS_FOR_A_TIME, len(times)), 1):
                found[f"{name}_p50"], found[f"{name}_p95"] = np.percentile(known, [50, 95])
        return {key: float(value) for key, value in found.items()}

    def _backlog(self, jobs: JobTimes, rows: Places) -> Floats:
        """The mean in each step. A job with an outcome at an unknown time is left out."""
        rows = rows[~(np.isnan(jobs.ended[rows]) & (jobs.is_done[rows] | jobs.is_lost[rows]))]
        since, until = (
            self._seconds_since(jobs.arrived[rows]),
            self._seconds_since(np.nan_to_num(jobs.ended[rows], nan=np.inf)),
        )
        return np.asarray(np.maximum(np.diff(since - until) / np.maximum(np.diff(self.edges), 1e-9), 0))

    def _seconds_since(self, times: Floats) -> Floats:
        """At each edge, summed over the times that have passed."""
        start, width = self.edges[0], max(self.edges[1] - self.edges[0], 1e-9)
        times = np.clip(times - start, 0, width * STEPS)
        steps = np.ceil(times / width).astype(np.intp).clip(0, STEPS)
        counts, sums = (np.cumsum(np.bincount(steps, weights, STEPS + 1)) for weights in (None, times))
        return np.asarray(counts * (self.edges - start) - sums)
