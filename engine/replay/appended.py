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
from engine.planning.resolved_cell import Setup
from engine.planning.resolved_scenario import World
from engine.replay.run import Replay, Rows
from engine.runner.initial_state import Blueprint
from engine.runner.simulator import Machine
from engine.runner.sources import source_tables

_PLACE = {name: place for place, name in enumerate(CELL_TABLES)}


def _table(blueprint: Blueprint, name: str) -> Rows:
    start, size = blueprint.offsets[_PLACE[name]], blueprint.sizes[_PLACE[name]]
    return blueprint.block[start : start + size].view(TABLES[name].dtype)


def _joined(first: Rows, second: Rows) -> Rows:
    """As bytes, because NumPy copies records field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


@dataclass(frozen=True)
class Appended:
    """Only for injects, receives and deletes: no other row of any table depends on those."""

    incidents: Rows = field(default_factory=lambda: TABLES["incidents"].empty(0))
    sources: Rows = field(default_factory=lambda: TABLES["sources"].empty(0))
    uses: int = 0

    def followed_by(self, setup: Setup, count: int) -> Self:
        """Add the first `count` incidents of a setup that differs from the one to be replayed only in its incidents."""
        blueprint, sources = Blueprint(setup, 0), source_tables(setup.world)["sources"]
        incidents = _table(blueprint, "incidents")[:count]
        injects = sources[sources["kind"] == Source.INJECT][: np.count_nonzero(incidents["kind"] == Kind.INJECT)]
        return type(self)(
            _joined(self.incidents, incidents), _joined(self.sources, injects), self.uses | blueprint.uses
        )


class _Machine(Machine):
    def __init__(self, sources: Rows) -> None:
        super().__init__()
        self._appended = sources

    def load(self, world: World) -> None:
        super().load(world)
        sources, workload = _joined(self.table("sources"), self._appended), self.table("workload")
        self._install("sources", sources)
        self._reserve("source_heap", len(sources) + 2)
        self._reserve("gaps", len(sources) * GAPS_AHEAD)
        workload["source_count"] = len(sources)
        workload["capacity"] += self._appended["count"].sum()
        self._workload_start = workload.tobytes()


class AppendedReplay(Replay):
    """The same run as if the scenario had listed the appended incidents after its own."""

    def __init__(self, setup: Setup, appended: Appended) -> None:
        self._appended = appended
        super().__init__(setup)

    def _new_machine(self) -> Machine:
        return _Machine(self._appended.sources)

    def _new_blueprint(self) -> Blueprint:
        blueprint, added = super()._new_blueprint(), self._appended.incidents
        incidents = _joined(_table(blueprint, "incidents"), added)
        grown = {
            "incidents": incidents.tobytes(),
            "incident_ring": TABLES["incident_ring"].packed(None, len(incidents)),
        }
        block = bytearray(blueprint.block.data)
        for name, content in grown.items():
            blueprint.offsets[_PLACE[name]], blueprint.sizes[_PLACE[name]] = len(block), len(content)
            block += content
        blueprint.block = np.frombuffer(block, np.uint8)
        received = int(added["count"][added["kind"] == Kind.RECEIVE].max(initial=0))
        blueprint.most_taken = min(blueprint.most_taken + received, UNLIMITED)
        blueprint.events_per_step += 2 * len(added)
        blueprint.uses |= self._appended.uses
        run = _table(blueprint, "run")
        run["incident_count"], run["most_taken"] = len(incidents), blueprint.most_taken
        return blueprint
