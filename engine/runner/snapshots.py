"""A run's state between two slices, from which any simulator that has started the same run can go on.

It leaves out the latencies and waits so far, so a run that was restored cannot be measured.
"""

from copy import copy

import numpy as np

from engine.kernel.state import CellState
from engine.kernel.state.fields import clone, fields_of, is_row
from engine.kernel.streams import AHEAD
from engine.runner.arrays import copied, view
from engine.runner.simulator import Simulator

_PARTS = ["workload", *(name for name, kind in fields_of(CellState).items() if is_row(kind))]


class Snapshot:
    def __init__(self, simulator: Simulator) -> None:
        state, workload = simulator.state, simulator.state.workload
        self.run, self.log_total = clone(state.run), state.usage.log_total
        self._parts = {name: clone(getattr(state, name)) for name in _PARTS}
        self._block = simulator.initial.block.copy()
        self._watchdog = copy(simulator.watchdog)
        rows = simulator.memory.rows_in_use()
        if not workload.is_whole:
            sources = workload.source_count
            rows |= {"arrivals": workload.count + 1, "sources": sources}
            rows |= {"source_tree": 2 * sources, "upcoming": sources * AHEAD}
        self._tables = {name: copied(view(getattr(state, name))[:count]) for name, count in rows.items()}
        self.size = self._block.nbytes + sum(table.nbytes for table in self._tables.values())

    def restore(self, simulator: Simulator) -> None:
        state = simulator.state
        for name, part in self._parts.items():
            setattr(state, name, part)
        state.stats.sample_count = state.usage.log_size = state.usage.record_count = 0
        simulator.initial.block[:] = self._block
        simulator.watchdog = copy(self._watchdog)
        for name, rows in self._tables.items():
            simulator.memory.reserve(name, len(rows))
            view(getattr(state, name))[: len(rows)].view(np.uint8)[:] = rows.view(np.uint8)
        simulator.make_room()
