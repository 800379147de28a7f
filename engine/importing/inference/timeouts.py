"""The time after which a type's attempts were cut off."""

import numpy as np

from engine.importing.inference.rounding import as_set
from engine.traces.history import Outcome
from engine.traces.own_attempts import TIMEOUT_SLACK, OwnAttempts, Places

MIN_CUT_OFF = 3
SPREAD, LAG = 0.03, 0.05  # A timeout strikes within this share of its length, and these seconds.


def timeout_of(attempts: OwnAttempts, places: Places, told: float | None) -> float | None:
    """`places` are the attempts of one type. It is None unless some of them were cut off."""
    seconds, outcome = attempts.duration_us[places] / 1e6, attempts.outcome[places]
    flagged, failed = (
        seconds[(outcome == Outcome.TIMEOUT) & (seconds > 0)],
        seconds[attempts.failed[places] & (seconds > 0)],
    )
    done = seconds[(outcome == Outcome.DONE) & (seconds >= 0)]
    # A success that ran well past the limit shows that it is not in force.
    if told and (failed >= TIMEOUT_SLACK * told).any() and not (done > 1.5 * told + 1).any():
        return told
    if len(flagged):
        # Where jobs have limits of their own, none is the type's.
        limit = float(np.quantile(flagged, 0.25))
        is_one = np.quantile(flagged, 0.9) <= 1.5 * limit + 1 and not (done > 1.1 * limit + LAG).any()
        return as_set(limit, within=1 - TIMEOUT_SLACK) if is_one else None
    if len(failed) < MIN_CUT_OFF or not len(done):
        return None
    # Failures pile up at the longest time that any attempt took, where successes do not.
    longest = np.sort(failed)[-max(len(failed) // 200, 2)]
    piled = failed[failed >= longest * (1 - SPREAD) - min(LAG, longest / 10)]
    limit = float(piled.min())
    is_pile = len(piled) >= MIN_CUT_OFF and np.count_nonzero(done >= limit * (1 - SPREAD)) <= len(piled) / 4
    is_longest = np.quantile(done, 0.999) <= longest and limit > 1.5 * np.median(done) and limit >= LAG
    return as_set(limit, within=1 - TIMEOUT_SLACK) if is_pile and is_longest else None
