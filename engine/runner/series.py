"""The stretches of time over which a cell's series are given."""

import math

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER
from engine.kernel.stats.totals import MAX_EDGES
from engine.planning.arrivals import arrival_span
from engine.planning.estimates import clearing_time
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.values import microseconds

EVEN_EDGES = 200
# How long the backlog takes to clear is not known beforehand, so later stretches each end 3% further on.
WIDENING = 1.03 ** np.arange(1, MAX_EDGES - EVEN_EDGES + 1)


def likely_span_us(resolved: ResolvedScenario) -> float:
    """About how long a run's work will take."""
    span_us = min(max(arrival_span(resolved) * 1.1, clearing_time(resolved), 1e-3) * 1e6, NEVER)
    return min(span_us, max(resolved.scenario.until * 1e6, 1e3)) if resolved.scenario.until else span_us


def edges_us(resolved: ResolvedScenario) -> NDArray[np.int64]:
    """They depend on the scenario alone, so replications add up and policies line up."""
    even_us = likely_span_us(resolved) / EVEN_EDGES
    scale = 10 ** math.floor(math.log10(even_us))
    width_us = float(next(step * scale for step in (1, 2, 3, 5, 10) if step * scale >= even_us))
    edges = np.concatenate([width_us * np.arange(1, EVEN_EDGES + 1), width_us * EVEN_EDGES * WIDENING])
    last_us = NEVER - 1 if resolved.scenario.until is None else max(microseconds(resolved.scenario.until), 1)
    whole = np.minimum(np.minimum(edges, NEVER).astype(np.int64), last_us)
    distinct: NDArray[np.int64] = whole[np.diff(whole, prepend=-1) > 0]  # np.unique is slow to import.
    return distinct
