"""Whether jobs were still piling up when arrivals stopped."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.stats.backlog_samples import PARTS
from engine.results.statistics import t_quantile

MIN_GROWTH = 3
# Growth must keep at least this share of its pace to the end, which a backlog that has levelled off does not.
MIN_FINAL_PACE = 0.25
MIN_EXCESS = 2  # Times the spread of Poisson arrivals.


def overloaded(
    backlogs: NDArray[np.float32], jobs: NDArray[np.float64], is_random: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """`backlogs` are the kernel's samples, by cell and replication; `jobs` is each cell's mean."""
    # A backlog that shrinks in each lull, or behind another queue's backlog, need not be growing at the end.
    excess = backlogs[:, :, PARTS].astype(float).mean(axis=1)
    falls_behind: NDArray[np.bool_] = excess > MIN_EXCESS
    return falls_behind | _growing(backlogs[:, :, :PARTS], jobs, is_random)


def _growing(
    backlogs: NDArray[np.float32], jobs: NDArray[np.float64], is_random: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    replications = backlogs.shape[1]

    def growth(parts: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """Over the last so many parts: the mean growth, its margin of doubt, and the spread of Poisson arrivals."""
        gains = backlogs[:, :, -1].astype(float) - backlogs[:, :, -1 - parts]
        spread = np.sqrt(jobs * parts / PARTS)
        # Too few replications cannot show their own noise; take that of a queue at exactly its capacity.
        margin = 3 * spread * np.sqrt(2 / replications) * is_random
        if replications > 3:
            margin = t_quantile(0.005, replications - 1) * gains.std(axis=1, ddof=1) / np.sqrt(replications)
        return gains.mean(axis=1), margin, spread

    found = np.zeros(len(backlogs), bool)
    # The fastest that the pile may still be growing, judged by the shorter spans so far.
    final_pace = np.full(len(backlogs), np.inf)
    for parts in (1, 2, 4, 8):
        mean, margin, spread = growth(parts)
        final_pace = np.minimum(final_pace, (mean + margin) / parts)
        clear = mean > np.maximum(np.maximum(margin, spread / 2), MIN_GROWTH)
        found |= clear & (final_pace > MIN_FINAL_PACE * mean / parts)
    return found
