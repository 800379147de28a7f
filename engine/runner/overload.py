"""Whether jobs were still piling up when arrivals stopped."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.stats.backlog_samples import PILE_CHECKS
from engine.results.statistics import t_quantile

LEAST_GROWTH = 3
# Growth must keep at least this share of its pace to the end: a pile that has levelled off or is draining is not it.
LEAST_FINAL_PACE = 0.25
LEAST_EXCESS = 2  # Times the spread of Poisson arrivals.


def overloaded(piles: NDArray[np.float32], jobs: NDArray[np.float64], chancy: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`piles` are the kernel's, by cell and replication; `jobs` is each cell's mean."""
    # A pile that shrinks in each lull, or behind another queue's backlog, need not be growing at the end.
    excess = piles[:, :, PILE_CHECKS].astype(float).mean(axis=1)
    falls_behind: NDArray[np.bool_] = excess > LEAST_EXCESS
    return falls_behind | _growing(piles[:, :, :PILE_CHECKS], jobs, chancy)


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
