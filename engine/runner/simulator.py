"""One thread's memory, and the calls that take the kernel through a run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, Feature, Status, Step
from engine.kernel.generation import GAPS_AHEAD
from engine.kernel.rng import mixed
from engine.kernel.stats.backlog_samples import PILE_CHECKS
from engine.kernel.stats.measuring import COLUMNS, LATENCY_BINS, MAX_ATTEMPTS_COUNTED
from engine.kernel.tables import CELL_TABLES, TABLES
from engine.native import cache
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.initial_state import InitialState
from engine.runner.series import MAX_EDGES
from engine.runner.sources import source_tables

EVENTS_PER_SLICE = 1 << 18
# A run that would never end is stopped at this many events, or this many copies held at once.
EVENT_BUDGET, EVENT_BUDGET_PER_JOB = 10_000_000, 200
COPY_BUDGET, COPY_BUDGET_PER_JOB = 2_000_000, 2

_PLACE = {name: place for place, name in enumerate(TABLES)}
_CELL_PLACES = slice(_PLACE["run"], _PLACE["run"] + len(CELL_TABLES))
_PER_COPY = ("copies", "batch_ring", "roster_ring", "shelves", "rack_ring", "stuck_ring")
_PER_JOB = {
    "claims": Feature.CLAIMS,
    "last_waits": Feature.DECORRELATED,
    "countdowns": Feature.COUNTDOWNS,
    "age_ring": Feature.BATCHES,
    "older_fresh": Feature.BOUNDS,
}

Report = Callable[[float], None]


def _ignore(share: float) -> None:
    pass


class Simulator:
    """Use: `load` a world, `draw` a replication's jobs, and `run` any number of its cells, reading `table`s."""

    def __init__(self) -> None:
        self._kernel = cache.kernel()
        self._tables: dict[str, NDArray[Any]] = {}
        self._directory = np.zeros(len(TABLES), np.int64)
        self._address = self._directory.ctypes.data
        self._use_block(1 << 12)
        self._initial: InitialState | None = None
        self._workload_start = b""
        self._seed = self._uses = self.jobs = 0
        self.over = self.stopped = False  # A run that is stopped at its budget is over too.
        counts = {"pile": PILE_CHECKS + 1, "attempt_counts": MAX_ATTEMPTS_COUNTED + 1, "latency_counts": LATENCY_BINS}
        for name, count in (counts | {"samples": MAX_EDGES}).items():
            self._reserve(name, count)

    def table(self, name: str) -> NDArray[Any]:
        """A view of a table, which may have more rows than are in use. The next call may overwrite it."""
        if name not in CELL_TABLES:
            return self._tables[name]
        assert self._initial is not None
        place = _PLACE[name] - _CELL_PLACES.start
        start = self._initial.offsets[place]
        return self._block[start : start + self._initial.sizes[place]].view(TABLES[name].dtype)

    def load(self, resolved: ResolvedScenario) -> None:
        for name, table in source_tables(resolved).items():
            self._install(name, table)
        self._workload_start = self._tables["workload"].tobytes()
        self._reserve("gaps", len(self._tables["sources"]) * GAPS_AHEAD)
        self._seed = resolved.scenario.seed
        self._reserve("figures", (1 + len(resolved.job_types)) * COLUMNS)

    def draw(self, replication: int, report: Report = _ignore) -> int:
        """Gives a digest of the jobs."""
        self._tables["workload"].data.cast("B")[:] = self._workload_start
        workload = self._tables["workload"][0]
        workload["key"] = mixed(mixed(0, self._seed + 1), replication)
        while True:
            self._reserve("arrivals", workload["capacity"] + 1, kept=workload["count"])
            if self._call(0, Step.GENERATE) == Status.ENDED:
                break
            if workload["count"] == workload["capacity"]:
                workload["capacity"] += workload["capacity"] // 2
            report(0.0)
        self.jobs = int(workload["count"])
        return int(workload["digest"])

    def run(self, initial: InitialState, report: Report = _ignore) -> None:
        self.start(initial)
        self.advance(report)
        self.measure()

    def start(self, initial: InitialState, logged: bool = False) -> None:
        """Set up time 0, before its events. If `logged`, the log begins with the first workers."""
        self._initial = initial
        if len(self._block) < len(initial.block):
            self._use_block(len(initial.block))
        self._block[: len(initial.block)] = initial.block
        self._directory[_CELL_PLACES] = initial.offsets + self._block_address
        rows = len(self._tables["arrivals"])
        for name in ("jobs", "values", *(name for name, needs in _PER_JOB.items() if initial.uses & needs)):
            self._reserve(name, rows)
        self._tables["attempt_counts"].fill(0)
        self._tables["latency_counts"].fill(0)
        self.over = self.stopped = False
        self._uses = initial.uses | Feature.LOG * logged
        self._make_room(initial)
        self._call(self._uses, Step.BEGIN)

    def advance(self, report: Report = _ignore, until_us: int = NEVER, logged: bool = False) -> bool:
        """Simulate every instant up to `until_us`, telling `report` the share done. True once the run is over.

        Pausing and logging change no result. After a pause, `state["now_us"]` is the next instant, not yet begun.
        """
        state, initial = self.state, self._initial
        assert initial is not None
        state["pause_us"] = until_us
        if logged != bool(self._uses & Feature.LOG):
            self._uses ^= Feature.LOG
            self._make_room(initial)
        while not self.over and state["now_us"] <= until_us:
            if state["events"] >= state["pause_at"]:
                if self._is_over_budget(int(state["events"])):
                    self.over = self.stopped = True
                    break
                state["pause_at"] = state["events"] + EVENTS_PER_SLICE
            status = self._call(self._uses, Step.ADVANCE)
            self.over = status == Status.ENDED
            report(1.0 if self.over else (state["arrived"] + state["outcomes"]) / (2 * self.jobs + 1))
            if status == Status.PAUSED:
                self._make_room(initial)
        return self.over

    def take_log(self) -> NDArray[Any]:
        """The rows logged since this was last called."""
        rows, self.state["log_size"] = int(self.state["log_size"]), 0
        return self._tables["log"][:rows].copy() if rows else TABLES["log"].empty(0)

    def measure(self) -> None:
        """End the run, and fill the tables of what it gives."""
        self._call(self._uses, Step.MEASURE)

    def _call(self, uses: int, step: int) -> int:
        return self._kernel(self._address, uses, step)

    def _is_over_budget(self, events: int) -> bool:
        if events >= EVENT_BUDGET + EVENT_BUDGET_PER_JOB * self.jobs:
            return True
        return events > 0 and bool(self.state["copies_live"] > COPY_BUDGET + COPY_BUDGET_PER_JOB * self.jobs)

    def _make_room(self, initial: InitialState) -> None:
        """Give each table that grows twice the rows in use, and a margin for the most that one step can add."""
        state = self.state
        ready, events = int(state["ready"]), int(state["heap_size"])
        copies = initial.slots + 1
        if self._uses & ~Feature.PLAIN:
            copies = 2 * (int(state["copies_live"]) + min(ready, initial.most_taken)) + 1024
        state["copy_room"] = copies
        if len(self._tables.get("copies", ())) < copies:
            for name in _PER_COPY:
                self._reserve(name, copies, kept=state["copies_made"])
        margin = 4 * copies + initial.events_per_step
        state["heap_room"] = self._reserve("heap", 2 * events + 1024 + margin, kept=events + 1) - margin
        if self._uses & Feature.LOG:
            rows = int(state["log_size"])
            state["log_room"] = self._reserve("log", 2 * (rows + ready + margin) + 1024, kept=rows) - 2 * margin

    def _reserve(self, name: str, rows: int, kept: int = 0) -> int:
        """Have at least so many rows, of which the first `kept` keep their contents. Gives how many there are."""
        old = self._tables.get(name)
        if old is not None and len(old) >= rows:
            return len(old)
        table = TABLES[name].empty(rows)
        if old is not None:
            table[: min(kept, len(old))] = old[:kept]
        self._install(name, table)
        return rows

    def _install(self, name: str, table: NDArray[Any]) -> None:
        self._tables[name] = table
        self._directory[_PLACE[name]] = table.ctypes.data

    def _use_block(self, size: int) -> None:
        self._block = np.empty(size, np.uint8)
        self._block_address = self._block.ctypes.data
        self.state = self._block[: TABLES["run"].dtype.itemsize].view(TABLES["run"].dtype)[0]
