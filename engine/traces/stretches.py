"""Where to cut a trace, so that its stretches queue in any order as they did in the recorded one.

A backlog is all that one stretch hands on to the next. So cuts fall only where a busy reference queue, of one slot,
has next to none, and a busy period stays whole however long it is.
"""

import numpy as np
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN

LOADS = (0.7, 0.9)
SMALL_BACKLOG = 0.1  # Of the reference queue's mean wait.


def end_us(at_us: NDArray[np.int64]) -> int:
    """One mean gap after the last arrival, since n arrivals enclose only n - 1 gaps."""
    return int(at_us[-1]) + max(int(at_us[-1] - at_us[0]) // max(len(at_us) - 1, 1), 1)


def reference_waits_us(at_us: NDArray[np.int64], duration_us: NDArray[np.int64], load: float) -> NDArray[np.float64]:
    """Each job's wait for one slot that is just fast enough to be so busy, by Lindley's recursion.

    Where the job finds the slot idle, its wait is negative: minus the time for which the slot has been idle.
    """
    known = duration_us != UNKNOWN
    typical = float(duration_us.mean(where=known)) if known.any() else 1.0
    ahead = np.zeros(len(at_us))
    np.cumsum(np.where(known, duration_us, typical)[:-1], out=ahead[1:])
    work = ahead[-1] + (duration_us[-1] if known[-1] else typical)
    ahead *= load * (end_us(at_us) - at_us[0]) / (work or 1)
    ahead -= at_us
    ahead[1:] -= np.minimum.accumulate(ahead[:-1])
    ahead[0] = 0
    return ahead


class Cutter:
    """Finds the places fit for a cut once, for stretches of any length. Arrivals must be in order."""

    def __init__(self, at_us: NDArray[np.int64], duration_us: NDArray[np.int64]) -> None:
        is_quiet = np.concatenate([[False], at_us[1:] > at_us[:-1]])
        for load in LOADS:
            waits = reference_waits_us(at_us, duration_us, load)
            is_quiet &= waits <= SMALL_BACKLOG * waits.sum(where=waits > 0) / len(waits)
        self._times_us, self._waits_us, self._end_us = at_us[is_quiet], waits[is_quiet], end_us(at_us)

    def cuts_us(self, length_us: int) -> NDArray[np.int64]:
        """In each period of that length, the arrival after the longest idle time: more slots need longer to drain."""
        first, last = np.searchsorted(self._times_us, [length_us // 2, self._end_us - length_us // 2])
        times, waits = self._times_us[first:last], self._waits_us[first:last]
        if length_us < self._end_us and len(times):
            starts = np.flatnonzero(np.diff(times // length_us, prepend=-1))
            least = np.repeat(np.minimum.reduceat(waits, starts), np.diff(starts, append=len(times)))
            best = np.flatnonzero(waits == least)
            times = times[best[np.searchsorted(best, starts)]]
            times = times[np.diff(times, prepend=0) >= length_us / 2]
        else:
            times = times[:0]
        return np.concatenate([[0], times, [self._end_us]]).astype(np.int64)


def cuts_us(at_us: NDArray[np.int64], duration_us: NDArray[np.int64], length_us: int) -> NDArray[np.int64]:
    """Rising times from 0 to the trace's end, for stretches of about that length or more. Arrivals must be in order."""
    return Cutter(at_us, duration_us).cuts_us(max(length_us, 1))
