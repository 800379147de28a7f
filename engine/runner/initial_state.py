"""A cell's state as it is at time 0, packed so that each run starts with two copies of memory."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import UNLIMITED, Feature, IncidentKind
from engine.kernel.state import CellState, State
from engine.kernel.state.fields import blank
from engine.kernel.stats.recovery import CALM_SAMPLES
from engine.planning.plan import Plan
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.arrays import Rows, joined, packed
from engine.runner.broker_tables import add_broker
from engine.runner.features import features
from engine.runner.incident_rows import incident_rows, name_jobs
from engine.runner.pool_tables import add_pools
from engine.runner.scaler_tables import add_scalers
from engine.runner.stats_tables import add_figures, add_stats
from engine.runner.table_builder import TableBuilder

NO_EDGES = np.empty(0, np.int64)


class InitialState:
    """For one simulator at a time, whose cell tables are in `block`.

    `jobs` is about how many a run has. `more_incidents` follow the scenario's own, and need `more_features`.
    A run gives every metric and, with a `plan`, the further figures that it names.
    """

    def __init__(
        self,
        setup: ResolvedCell,
        jobs: float,
        edges: NDArray[np.int64] = NO_EDGES,
        more_incidents: Rows | None = None,
        more_features: int = 0,
        plan: Plan | None = None,
    ) -> None:
        self.setup = setup
        state, tables = blank(CellState), TableBuilder()
        state.features = features(setup) | more_features
        queues, limits = add_broker(state, tables, setup, jobs)
        self.slots = add_pools(state, tables, setup, queues, limits)
        self.fixed_meters = limits.fix_meters(state.run.worker_count)
        add_scalers(tables, setup, queues)
        if setup.resolved.scenario.incidents or more_incidents is not None:
            own = incident_rows(setup)
            _add_incidents(state, tables, own if more_incidents is None else joined(own, more_incidents))
        add_stats(state, tables, setup.resolved, jobs, edges)
        if plan:
            add_figures(state, tables, setup.resolved, plan)
        self.features, self.time_windows = state.features, tables.lengths["time_windows"]
        run = state.run
        # The most events that one event can schedule, other than for deliveries. Time 0 schedules the incidents.
        self.other_events = 4 * run.worker_count + 2 * (run.queue_count + run.consumer_count + run.incident_count) + 16
        self.other_events += 2 * run.pool_count + run.worker_count * (1 + len(limits.owners))
        self.other_events += 2 * self.slots if self.features & Feature.RESTING else 0
        self._pack(state, tables)

    def _pack(self, state: Any, tables: TableBuilder) -> None:
        contents = [packed(parts) for parts in tables.parts.values()]
        padded = [content + bytes(-len(content) % 8) for content in contents]
        self.pristine_block = np.frombuffer(b"".join(padded), np.uint8)
        self.block = np.empty_like(self.pristine_block)
        address = self.block.ctypes.data
        for name, content in zip(tables.parts, padded, strict=True):
            table = getattr(state, name)
            table.address, table.length = address, tables.lengths[name]
            address += len(content)
        self._head = bytes(state)

    def load_into(self, state: State) -> None:
        self.block[:] = self.pristine_block
        ctypes.memmove(ctypes.addressof(state), self._head, len(self._head))  # type: ignore[arg-type]


def _add_incidents(state: CellState, tables: TableBuilder, incidents: Rows) -> None:
    tables.add_all("named_jobs", name_jobs(incidents))
    tables.add_all("incidents", incidents)
    tables.reserve("calm_samples", CALM_SAMPLES)
    tables.reserve("incident_ring", len(incidents))
    state.run.incident_count = len(incidents)
    received = int(incidents["count"][incidents["kind"] == IncidentKind.RECEIVE].max(initial=0))
    state.usage.max_taken = min(state.usage.max_taken + received, UNLIMITED)
