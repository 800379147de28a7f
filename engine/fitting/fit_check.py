"""Whether jobs wait in a fit as they do in a replay of its trace, by running both on busy pools."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.fitting.arrival_fit import Data
from engine.fitting.parametric import BUSY_SHARE, MAX_WORKERS
from engine.planning.plan import plan
from engine.results.result import CellResult
from engine.simulation import run_plan
from engine.spec.experiment import Experiment
from engine.spec.limits import ANY_SIZE
from engine.spec.parsing import parse
from engine.spec.retry import Retry
from engine.traces.history import UNKNOWN, Attempts, History
from engine.traces.loader import TraceLoader
from engine.traces.stretches import LOADS, end_us, reference_waits_us
from engine.traces.trace import Trace

MAX_JOBS = 100_000  # Of a longer trace, only so many are simulated.
JOBS_PER_POOL, MIN_REPLICATIONS, MAX_REPLICATIONS = 40_000, 3, 12
SECOND_LOOK = 5  # Times as many replications, where only their spread keeps a fit from passing.
FEW_ORDERS = 8
# Slots, each with the scenario's load. Long jobs matter most on the pool that they just fill, so the steps are small.
SIZES = ((32, 1), (4, 2), (16, 1), (8, 1), (64, 1))
MIN_JOBS_PER_SLOT = 10
FIGURES = {"wait_mean": "mean wait", "wait_p95": "p95 wait"}
TOLERANCE = 1.2  # Less than the 25% that is promised, since a user's pool and draws are not the check's.
NEGLIGIBLE = 0.02  # Of the mean duration. It is added to both waits, so that 2 ms against 0 ms is no miss.
REPLAY: Data = {"trace": {"id": "checked"}}


@dataclass(frozen=True)
class BusyPool:
    slots: int
    load: float  # The share of the time for which they are busy.
    traffic: float = 1  # The scenario's `load`. It squeezes a trace in time, but not a profile or a schedule.


@dataclass(frozen=True)
class Gap:
    """How one figure of a fit compares with the replay's, on one pool."""

    pool: BusyPool
    figure: str
    ratio: float
    error: float  # About a standard error, as a share of the ratio.

    @property
    def size(self) -> float:
        return max(self.ratio, 1 / self.ratio)

    @property
    def is_alike(self) -> bool:
        return self.size * (1 + self.error) <= TOLERANCE


def busy_seconds(trace: Trace) -> float:
    """The slot time that a replay takes under the default policy."""
    known = trace.duration_us != UNKNOWN
    typical = trace.duration_us.mean(where=known) if known.any() else 1e6
    attempts = np.minimum(trace.failures + 1.0, int(Retry().max_attempts))
    return float(np.where(known, trace.duration_us, typical) @ attempts) / 1e6


def _first_attempts(attempts: Attempts | None, jobs: int) -> Attempts | None:
    """Those of the first so many jobs, since a replay gives each attempt its own duration."""
    if attempts is None:
        return None
    rows = slice(np.searchsorted(attempts.job, jobs))
    return Attempts(attempts.job[rows], attempts.number[rows], attempts.outcome[rows], attempts.duration_us[rows])


class FitCheck:
    """The trace must begin at time 0, and be in order of arrival."""

    def __init__(self, trace: Trace) -> None:
        self._whole = trace
        columns: tuple[Any, ...] = trace.at_us, trace.duration_us, trace.type, trace.failures, trace.failed
        at_us, duration_us, kind, failures, failed = (column[:MAX_JOBS] for column in columns)
        history = History(_first_attempts(trace.history.attempts, len(at_us)))
        self.window = Trace(at_us, duration_us, kind, failures, failed, trace.types, history=history)
        self.span = end_us(at_us) / 1e6
        self._busy_slots = busy_seconds(self.window) / self.span
        self._replications = min(max(JOBS_PER_POOL // len(at_us), MIN_REPLICATIONS), MAX_REPLICATIONS)
        most = max(len(at_us) // MIN_JOBS_PER_SLOT, 1)
        own = min(max(math.ceil(self._busy_slots / BUSY_SHARE), 1), MAX_WORKERS, len(at_us))
        sizes = dict.fromkeys([(1, 1), (own, 1), *((min(slots, most), traffic) for slots, traffic in SIZES)])
        self._pools = [BusyPool(slots, load, traffic) for slots, traffic in sizes for load in LOADS]
        self._replays: dict[BusyPool, CellResult] = {}

    @property
    def is_possible(self) -> bool:
        """No pool is busy for a share of the time if the jobs take none, or all come at once."""
        return self._busy_slots > 0 and self.window.at_us[-1] >= len(self.window)

    def window_is_typical(self) -> bool:
        """Whether the jobs that are simulated wait for one slot as those of the whole trace do."""
        for load in LOADS if len(self.window) < len(self._whole) else ():
            waits = (reference_waits_us(each.at_us, each.duration_us, load) for each in (self.window, self._whole))
            negligible = NEGLIGIBLE * self.span * 1e6 / len(self.window)
            low, high = sorted(each.sum(where=each > 0) / len(each) + negligible for each in waits)
            if high > low * TOLERANCE:
                return False
        return True

    def of_parametric(self, scenario: Data) -> Gap:
        is_cut = len(self.window) < len(self._whole)
        return self._widest_gap(scenario | ({"duration": self.span} if is_cut else {}), self._replications)

    def of_resampled(self, length: float, stretches: int) -> Gap:
        # Few stretches have few orders, and a few runs could all draw a harmless one.
        replications = max(self._replications, FEW_ORDERS if 2 < stretches <= FEW_ORDERS else 0)
        gap = self._widest_gap({"trace": REPLAY["trace"] | {"resample": length}}, replications)
        # The next length is likeliest to miss on the same pool.
        self._pools.sort(key=lambda pool: pool != gap.pool)
        return gap

    def _widest_gap(self, scenario: Data, replications: int) -> Gap:
        """It stops at the first pool that shows a miss."""
        gaps = []
        for pool in self._pools:
            gap = self._gap_on(pool, scenario, replications)
            if gap.size <= TOLERANCE and not gap.is_alike:
                gap = self._gap_on(pool, scenario, SECOND_LOOK * replications)
            if not gap.is_alike:
                return gap
            gaps.append(gap)
        return max(gaps, key=lambda gap: gap.size)

    def _gap_on(self, pool: BusyPool, scenario: Data, replications: int) -> Gap:
        if pool not in self._replays:
            draws = any(totals.unknown for totals in self.window.totals)
            self._replays[pool] = self._run(REPLAY, pool, replications if draws else 1)
        replay, fitted = self._replays[pool], self._run(scenario, pool, replications)
        negligible = NEGLIGIBLE * pool.slots * pool.load * self.span / pool.traffic / len(self.window)
        gaps = []
        for figure in FIGURES:
            real, found = ((each.metrics[figure] or 0) + negligible for each in (replay, fitted))
            # The interval of a figure that was 0 in every run allows for rare events, and is no spread.
            low, high = (fitted.intervals[figure] if fitted.metrics[figure] else None) or (0, 0)
            gaps.append(Gap(pool, figure, found / real, (high - low) / 4 / found))
        return max(gaps, key=lambda gap: (not gap.is_alike, gap.size))

    def _run(self, scenario: Data, pool: BusyPool, replications: int) -> CellResult:
        speed = self._busy_slots * pool.traffic / pool.slots / pool.load
        setup = {"seed": 0, "load": pool.traffic, "pools": [{"workers": pool.slots, "speed": speed}]}
        experiment = parse(Experiment, {"replications": replications, "scenario": scenario | setup})
        experiment._trace_loader = TraceLoader(given=self.window)
        return run_plan(plan(experiment, ANY_SIZE)).cells[0]
