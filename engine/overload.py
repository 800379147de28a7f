"""Whether jobs were still piling up when arrivals stopped."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.arrivals import arrival_span
from engine.estimates import offered_load
from engine.kernel.observation import PILE_CHECKS
from engine.setup import Setup
from engine.spec.incidents import Resize
from engine.statistics import t_quantile

LEAST_GROWTH = 3
# Growth must keep at least this share of its pace to the end: a pile that has levelled off or is draining is not it.
LEAST_FINAL_PACE = 0.25
# The share of the jobs that arithmetic says cannot be served, which a run must really leave over.
LEAST_CONFIRMED = 0.5


def overloaded(setups: Sequence[Setup], piles: NDArray[np.float32], jobs: NDArray[np.float64]) -> list[bool]:
    """`piles` are the kernel's, by cell and replication; `jobs` is each cell's mean."""
    growing = _growing(piles[:, :, :PILE_CHECKS], jobs, np.array([setup.has_chance for setup in setups]))
    backlogs = piles[:, :, PILE_CHECKS].astype(float).mean(axis=1)
    # A smaller one could be chance alone.
    suspect = backlogs > np.maximum(np.sqrt(jobs), LEAST_GROWTH)
    return [
        grows or (is_suspect and _is_past_a_limit(setup, backlog))
        for setup, grows, is_suspect, backlog in zip(
            setups, growing.tolist(), suspect.tolist(), backlogs.tolist(), strict=True
        )
    ]


def _is_past_a_limit(setup: Setup, backlog: float) -> bool:
    """Growth does not show in a profile's lull, behind another queue's backlog, or in jobs that back off."""
    sheds = any(rules.limits.max_queue is not None or rules.limits.ttl is not None for rules in setup.rules)
    if sheds or any(isinstance(incident, Resize) for incident in setup.world.scenario.incidents):
        return False
    span = arrival_span(setup.world)
    return any(0 < LEAST_CONFIRMED * load.excess_rate * span <= backlog for load in offered_load(setup))


def _growing(piles: NDArray[np.float32], jobs: NDArray[np.float64], chancy: NDArray[np.bool_]) -> NDArray[np.bool_]:
    replications = piles.shape[1]

    def growth(parts: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """Over the last so many parts: the mean growth, its margin of doubt, and the spread of Poisson arrivals."""
        gains = piles[:, :, -1].astype(float) - piles[:, :, -1 - parts]
        spread = np.sqrt(jobs * parts / PILE_CHECKS)
        # Too few replications cannot show their own noise; take that of a queue at exactly its capacity.
        margin = 3 * spread * np.sqrt(2 / replications) * chancy
        if replications > 3:
            margin = t_quantile(0.005, replications - 1) * gains.std(axis=1, ddof=1) / np.sqrt(replications)
        return gains.mean(axis=1), margin, spread

    found = np.zeros(len(piles), bool)
    # The fastest that the pile may still be growing, judged by the shorter spans so far.
    final_pace = np.full(len(piles), np.inf)
    for parts in (1, 2, 4, 8):
        mean, margin, spread = growth(parts)
        final_pace = np.minimum(final_pace, (mean + margin) / parts)
        clear = mean > np.maximum(np.maximum(margin, spread / 2), LEAST_GROWTH)
        found |= clear & (final_pace > LEAST_FINAL_PACE * mean / parts)
    return found
