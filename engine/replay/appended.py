"""A replay with more incidents than its scenario lists, given as the kernel's own rows.

A sandbox's log grows by one incident at a time, and turning thousands into rows again takes far longer than simulating
them. So each is turned into rows once, by the code that does it for any scenario, and the rows are kept.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from engine.kernel.codes import UNLIMITED, Kind, Source
from engine.kernel.generation import GAPS_AHEAD
from engine.kernel.tables import CELL_TABLES, TABLES
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.replay.run import Replay, Rows
from engine.runner.initial_state import InitialState
from engine.runner.simulator import Simulator
from engine.runner.sources import source_tables

_PLACE = {name: place for place, name in enumerate(CELL_TABLES)}


def _table(initial: InitialState, name: str) -> Rows:
    start, size = initial.offsets[_PLACE[name]], initial.sizes[_PLACE[name]]
    return initial.block[start : start + size].view(TABLES[name].dtype)


def _joined(first: Rows, second: Rows) -> Rows:
    """As bytes, because NumPy copies records field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


@dataclass(frozen=True)
class Appended:
    """Only for injects, receives and deletes: no other row of any table depends on those."""

    incidents: Rows = field(default_factory=lambda: TABLES["incidents"].empty(0))
    sources: Rows = field(default_factory=lambda: TABLES["sources"].empty(0))
    uses: int = 0

    def followed_by(self, setup: ResolvedCell, count: int) -> Self:
        """Add the first `count` incidents of a setup that differs from the one to be replayed only in its incidents."""
        initial, sources = InitialState(setup, 0), source_tables(setup.resolved)["sources"]
        incidents = _table(initial, "incidents")[:count]
        injects = sources[sources["kind"] == Source.INJECT][: np.count_nonzero(incidents["kind"] == Kind.INJECT)]
        return type(self)(_joined(self.incidents, incidents), _joined(self.sources, injects), self.uses | initial.uses)


class _Simulator(Simulator):
    def __init__(self, sources: Rows) -> None:
        super().__init__()
        self._appended = sources

    def load(self, resolved: ResolvedScenario) -> None:
        super().load(resolved)
        sources, workload = _joined(self.table("sources"), self._appended), self.table("workload")
        self._install("sources", sources)
        self._reserve("source_heap", len(sources) + 2)
        self._reserve("gaps", len(sources) * GAPS_AHEAD)
        workload["source_count"] = len(sources)
        workload["capacity"] += self._appended["count"].sum()
        self._workload_start = workload.tobytes()


class AppendedReplay(Replay):
    """The same run as if the scenario had listed the appended incidents after its own."""

    def __init__(self, setup: ResolvedCell, appended: Appended) -> None:
        self._appended = appended
        super().__init__(setup)

    def _new_simulator(self) -> Simulator:
        return _Simulator(self._appended.sources)

    def _new_initial_state(self) -> InitialState:
        initial, added = super()._new_initial_state(), self._appended.incidents
        incidents = _joined(_table(initial, "incidents"), added)
        grown = {
            "incidents": incidents.tobytes(),
            "incident_ring": TABLES["incident_ring"].packed(None, len(incidents)),
        }
        block = bytearray(initial.block.data)
        for name, content in grown.items():
            initial.offsets[_PLACE[name]], initial.sizes[_PLACE[name]] = len(block), len(content)
            block += content
        initial.block = np.frombuffer(block, np.uint8)
        received = int(added["count"][added["kind"] == Kind.RECEIVE].max(initial=0))
        initial.most_taken = min(initial.most_taken + received, UNLIMITED)
        initial.events_per_step += 2 * len(added)
        initial.uses |= self._appended.uses
        run = _table(initial, "run")
        run["incident_count"], run["most_taken"] = len(incidents), initial.most_taken
        return initial
