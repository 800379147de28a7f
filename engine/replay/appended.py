"""Incidents for a replay beyond those that its scenario lists, kept as the kernel's own rows.

A sandbox's log grows by one incident at a time, and turning thousands into rows again takes far longer than simulating
them. So each is turned into rows once, by the code that does it for any scenario.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from engine.kernel.codes import IncidentKind, SourceKind
from engine.kernel.state.faults import Incident
from engine.kernel.state.workload import Source
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.arrays import Rows, as_array, joined, taken
from engine.runner.features import features
from engine.runner.incident_rows import incident_rows
from engine.runner.sources import WorkloadTables


@dataclass(frozen=True)
class Appended:
    """Only for injects, receives and deletes: no other row of any table depends on those."""

    incidents: Rows = field(default_factory=lambda: as_array(Incident, []))
    sources: Rows = field(default_factory=lambda: as_array(Source, []))
    features: int = 0

    def followed_by(self, setup: ResolvedCell, count: int) -> Self:
        """Add the first `count` incidents of a cell that differs from the one to be replayed only in its incidents."""
        incidents, sources = incident_rows(setup)[:count], WorkloadTables(setup.resolved).tables["sources"]
        injects = np.flatnonzero(sources["kind"] == SourceKind.INJECT)
        added = taken(sources, injects[: np.count_nonzero(incidents["kind"] == IncidentKind.INJECT)])
        return type(self)(
            joined(self.incidents, incidents), joined(self.sources, added), self.features | features(setup)
        )
