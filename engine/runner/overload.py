"""Whether a set-up cannot keep up with its steady traffic. `kernel.stats.backlog_samples` takes the readings."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.stats.backlog_samples import FINDINGS

# In standard errors. Only a run whose jobs never ran out has a finding, and those are the unlucky ones. So the mean
# of a queue that is just short of its capacity stays above 0, however many replications there are.
BIAS = 1.0
LUCK = 1.7  # Of one replication.


def overloaded(backlogs: NDArray[np.float32], is_random: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`backlogs` are the kernel's findings, by cell and replication."""
    scores, parts = (backlogs[:, :, first : 2 * FINDINGS : 2].astype(float) for first in (0, 1))
    # An error that comes from a few parts can be far too small. This is Wallace's normal equivalent of Student's t.
    freedom = np.maximum(parts - 1, 1) * 2 / 3
    evidence = np.sqrt(freedom * np.log1p(scores**2 / freedom)).mean(axis=1).max(axis=1)
    # Where groups have to share a finding, it is that of the unluckiest.
    bias = BIAS + 0.75 * np.sqrt(np.log(np.maximum(backlogs[:, 0, -1] / FINDINGS, 1)))
    found: NDArray[np.bool_] = evidence > bias + LUCK / np.sqrt(np.where(is_random, backlogs.shape[1], 1))
    return found
