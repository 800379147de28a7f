"""One thread's memory, and the calls that take the kernel through a run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import compiler
from engine.blueprint import Blueprint
from engine.kernel.chance import mixed
from engine.kernel.codes import Status, Step, Uses
from engine.kernel.generation import GAPS_AHEAD
from engine.kernel.measuring import COLUMNS, LATENCY_BINS, MOST_ATTEMPTS_COUNTED
from engine.kernel.observation import PILE_CHECKS
from engine.kernel.tables import CELL_TABLES, TABLES
from engine.series import MOST_EDGES
from engine.sources import source_tables
from engine.world import World

EVENTS_PER_SLICE = 1 << 18
# A run that would never end is stopped at this many events, or this many copies held at once.
EVENT_BUDGET, EVENT_BUDGET_PER_JOB = 10_000_000, 200
COPY_BUDGET, COPY_BUDGET_PER_JOB = 2_000_000, 2

_PLACE = {name: place for place, name in enumerate(TABLES)}
_CELL_PLACES = slice(_PLACE["run"], _PLACE["run"] + len(CELL_TABLES))
_PER_COPY = ("copies", "batch_ring", "roster_ring", "shelves", "rack_ring", "stuck_ring")
_PER_JOB = {
    "claims": Uses.CLAIMS,
    "last_waits": Uses.DECORRELATED,
    "countdowns": Uses.COUNTDOWNS,
    "age_ring": Uses.BATCHES,
    "older_fresh": Uses.BOUNDS,
}


class Machine:
    """Use: `load` a world, `draw` a replication's jobs, and then `run` any number of its cells, reading `table`s."""

    def __init__(self) -> None:
        self._kernel = compiler.kernel()
        self._tables: dict[str, NDArray[Any]] = {}
        self._directory = np.zeros(len(TABLES), np.int64)
        self._address = self._directory.ctypes.data
        self._use_block(1 << 12)
        self._blueprint: Blueprint | None = None
        self._workload_start = b""
        self._seed = self.jobs = 0
        counts = {"pile": PILE_CHECKS, "attempt_counts": MOST_ATTEMPTS_COUNTED + 1, "latency_counts": LATENCY_BINS}
        for name, count in (counts | {"samples": MOST_EDGES}).items():
            self._reserve(name, count)

    def table(self, name: str) -> NDArray[Any]:
        """A view of a table, which may have more rows than are in use. The next call may overwrite it."""
        if name not in CELL_TABLES:
            return self._tables[name]
        assert self._blueprint is not None
        place = _PLACE[name] - _CELL_PLACES.start
        start = self._blueprint.offsets[place]
        return self._block[start : start + self._blueprint.sizes[place]].view(TABLES[name].dtype)

    def load(self, world: World) -> None:
        for name, table in source_tables(world).items():
            self._install(name, table)
        self._workload_start = self._tables["workload"].tobytes()
        self._reserve("gaps", len(self._tables["sources"]) * GAPS_AHEAD)
        self._seed = world.scenario.seed
        self._reserve("figures", (1 + len(world.job_types)) * COLUMNS)

    def draw(self, replication: int) -> int:
        """Gives a digest of the jobs."""
        self._tables["workload"].data.cast("B")[:] = self._workload_start
        workload = self._tables["workload"][0]
        workload["key"] = mixed(mixed(0, self._seed + 1), replication)
        while True:
            self._reserve("arrivals", workload["capacity"] + 1, kept=workload["count"])
            if self._call(0, Step.GENERATE) == Status.ENDED:
                break
            workload["capacity"] += workload["capacity"] // 2
        self.jobs = int(workload["count"])
        return int(workload["digest"])

    def run(self, blueprint: Blueprint, report: Callable[[float], None]) -> bool:
        """Simulate and measure, telling `report` the share done. False if it was stopped at the budget."""
        self._start(blueprint)
        state, ended, events = self.state, False, 0
        self._call(blueprint.uses, Step.BEGIN)
        while not ended and not self._is_over_budget(events):
            state["pause_at"] = events = events + EVENTS_PER_SLICE
            while not (ended := self._call(blueprint.uses, Step.ADVANCE) == Status.ENDED) and state["events"] < events:
                self._make_room(blueprint)
            report(1.0 if ended else (state["arrived"] + state["outcomes"]) / (2 * self.jobs + 1))
        self._call(blueprint.uses, Step.MEASURE)
        return ended

    def _call(self, uses: int, step: int) -> int:
        return self._kernel(self._address, uses, step)

    def _is_over_budget(self, events: int) -> bool:
        if events >= EVENT_BUDGET + EVENT_BUDGET_PER_JOB * self.jobs:
            return True
        return events > 0 and bool(self.state["copies_live"] > COPY_BUDGET + COPY_BUDGET_PER_JOB * self.jobs)

    def _start(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        if len(self._block) < len(blueprint.block):
            self._use_block(len(blueprint.block))
        self._block[: len(blueprint.block)] = blueprint.block
        self._directory[_CELL_PLACES] = blueprint.offsets + self._block_address
        rows = len(self._tables["arrivals"])
        for name in ("jobs", "values", *(name for name, needs in _PER_JOB.items() if blueprint.uses & needs)):
            self._reserve(name, rows)
        self._tables["attempt_counts"].fill(0)
        self._tables["latency_counts"].fill(0)
        self._make_room(blueprint)

    def _make_room(self, blueprint: Blueprint) -> None:
        """Give each table that grows twice the rows in use, and a margin for the most that one step can add."""
        state = self.state
        ready, events = int(state["ready"]), int(state["heap_size"])
        copies = blueprint.slots + 1
        if blueprint.uses & ~Uses.PLAIN:
            copies = 2 * (int(state["copies_live"]) + min(ready, blueprint.most_taken)) + 1024
        state["copy_room"] = copies
        if len(self._tables.get("copies", ())) < copies:
            for name in _PER_COPY:
                self._reserve(name, copies, kept=state["copies_made"])
        margin = 4 * copies + blueprint.events_per_step
        state["heap_room"] = self._reserve("heap", 2 * events + 1024 + margin, kept=events + 1) - margin
        if blueprint.uses & Uses.LOG:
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
