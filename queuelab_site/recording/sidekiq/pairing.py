"""Which job did each end belong to?

A Sidekiq thread that has finished a job asks for the next, on any connection of its process's pool. So Redis shows
when a job ended, but not which of those that were running. This draws a pairing in proportion to its likelihood
(Metropolis sampling), while learning each type's durations from the pairing (stochastic EM).
"""

import heapq
import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

NOBODY = -1
_INSTANT = 2e-6  # The fetch that took a job did not also end it.
# Durations are counted in bins that each cover 3%, up to two weeks. Adding 5 ms first keeps the shortest bins wide,
# or every start that happens to come just before an end would look like a very short job.
_SHIFT, _BIN, _BINS = 0.005, 0.03, 650
_LOG_SHORTEST = math.log(_SHIFT)
_CENTRES = _LOG_SHORTEST + _BIN * (np.arange(_BINS) + 0.5)
_PRIOR = 0.5 / _BINS  # Half a job, so that any duration is possible.
_CONTRADICTION = -50.0  # The log-likelihood of what a heartbeat rules out.
_STEPS, _ROUNDS, _MAX_SWEEPS = 8_000_000, 40, 100  # For a batch; of learning; in a round.
_MEMORY = 500  # The weight, in jobs, that earlier batches can have.


class Ending(IntEnum):
    FETCH = 0  # A thread asked for another job.
    RUNNING = 1  # None yet.
    UNSEEN = 2  # A heartbeat shows that the job is over, but its thread did not ask again.


@dataclass
class Starts:
    """In order of time."""

    time: Floats
    type: Ints
    earliest_end: Floats
    latest_end: Floats
    process: Ints  # NOBODY if it is not known.


@dataclass
class Pairing:
    """For each start."""

    time: Floats
    ending: Ints
    fetch: Ints  # Its index, or NOBODY.


@njit(cache=True)  # type: ignore[untyped-decorator]
def _sweep(jobs: Floats, ends: Floats, owner: Ints, tables: Floats, sweeps: int, seed: int) -> None:
    """At each end in turn, propose to give it to another of the jobs then running, in exchange for that job's end."""

    def likelihood(job: int, end: int) -> float:
        start, kind, earliest, latest, process = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3], jobs[job, 4]
        time, is_censored, its_process = ends[end, 0], ends[end, 1], ends[end, 2]
        is_elsewhere = process >= 0 and its_process >= 0 and process != its_process
        value = _CONTRADICTION if time < earliest or time > latest or is_elsewhere else 0.0
        if kind >= 0:
            position = int((math.log(time - start + _SHIFT) - _LOG_SHORTEST) / _BIN)
            value += tables[int(kind), int(is_censored), min(position, _BINS - 1)]
        return value

    np.random.seed(seed)
    count = len(owner)
    end_of, running, place = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    for end in range(count):
        end_of[owner[end]] = end
    for _ in range(sweeps):
        started = size = 0
        for end in range(count):
            while started < count and jobs[started, 0] <= ends[end, 0]:
                running[size], place[started] = started, size
                started, size = started + 1, size + 1
            job, other = owner[end], running[int(np.random.random() * size)]
            if other != job:
                later = end_of[other]
                gain = likelihood(other, end) + likelihood(job, later) - likelihood(job, end) - likelihood(other, later)
                if gain >= 0 or np.random.random() < math.exp(gain):
                    owner[end], owner[later], end_of[other], end_of[job] = other, job, end, later
                    job = other
            size -= 1
            running[place[job]], place[running[size]] = running[size], place[job]


def _first_pairing(starts: Starts, fetches: Floats) -> Ints:
    """Each fetch ends the job that must be over soonest. Gives each start's fetch, or NOBODY."""
    chosen = np.full(len(starts.time), NOBODY)
    order = np.argsort(starts.earliest_end, kind="stable").tolist()
    earliest, latest = starts.earliest_end.tolist(), starts.latest_end.tolist()
    able: list[tuple[float, int]] = []
    position = 0
    for fetch, time in enumerate(fetches.tolist()):
        while position < len(order) and earliest[order[position]] + _INSTANT < time:
            heapq.heappush(able, (latest[order[position]], order[position]))
            position += 1
        while able and able[0][0] < time:
            heapq.heappop(able)
        if able:
            chosen[heapq.heappop(able)[1]] = fetch
    return chosen


def _tables(counts: Floats) -> Floats:
    """The logarithms of the density and the survival function of a type's durations, from their histogram."""
    total = counts.sum()
    mean = counts @ _CENTRES / max(total, 1e-9)
    spread = math.sqrt(counts @ (_CENTRES - mean) ** 2 / max(total, 1e-9))
    width = max(_BIN / 2, 0.7 * spread * max(total, 1) ** -0.2)
    # Shrinking towards the mean keeps the variance, which smoothing would otherwise add to in every round.
    shrunk = mean + (_CENTRES - mean) * math.sqrt(max(0, 1 - (width / max(spread, width)) ** 2))
    moved = np.bincount(np.clip((shrunk - _LOG_SHORTEST) // _BIN, 0, _BINS - 1).astype(np.int64), counts, _BINS)
    reach = min(math.ceil(4 * width / _BIN), _BINS // 2 - 1)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * _BIN / width) ** 2)
    shares = np.convolve(moved, kernel / kernel.sum(), "same") + _PRIOR
    shares /= shares.sum()
    return np.log([shares / np.exp(_CENTRES), np.cumsum(shares[::-1])[::-1]])


class Pairer:
    """Remembers each type's durations from one batch to the next."""

    def __init__(self) -> None:
        self._learned: dict[int, Floats] = {}
        # Compiling takes seconds, which must not fall within the recording.
        _sweep(np.zeros((0, 5)), np.zeros((0, 3)), np.zeros(0, np.int64), np.zeros((0, 2, _BINS)), 0, 0)

    def pair(self, starts: Starts, fetches: Floats, processes: Ints, now: float, effort: float = 1) -> Pairing:
        """`processes` are those of the fetches, which are in order of time."""
        chosen = _first_pairing(starts, fetches)
        # A fetch that is left over ended a job whose start was not seen, and a start that is left over has no fetch.
        spare, open_ = np.setdiff1d(np.arange(len(fetches)), chosen), np.flatnonzero(chosen == NOBODY)
        chosen[open_] = len(fetches) + np.arange(len(open_))
        types, kinds = np.unique(starts.type, return_inverse=True)
        strangers = np.tile([-np.inf, NOBODY, -np.inf, 0, NOBODY], (len(spare), 1))
        strangers[:, 3] = fetches[spare]
        began = starts.time + _INSTANT
        known = np.column_stack([began, kinds, starts.earliest_end, starts.latest_end, starts.process])
        jobs = np.vstack([strangers, known])
        times = np.concatenate([fetches, np.maximum(np.minimum(starts.latest_end[open_], now), began[open_])])
        endings = np.concatenate(
            [
                np.full(len(fetches), Ending.FETCH),
                np.where(starts.latest_end[open_] < now, Ending.UNSEEN, Ending.RUNNING),
            ]
        )
        ends = np.column_stack([times, endings != Ending.FETCH, np.concatenate([processes, starts.process[open_]])])
        order = np.argsort(times, kind="stable")
        owner = np.argsort(np.concatenate([spare, chosen]))[order]
        self._sample(jobs, ends[order], owner, types.tolist(), effort)
        end = order[np.argsort(owner)[len(spare) :]]
        return Pairing(times[end], endings[end], np.where(end < len(fetches), end, NOBODY))

    def _sample(self, jobs: Floats, ends: Floats, owner: Ints, types: list[int], effort: float) -> None:
        sweeps = max(1, min(_MAX_SWEEPS, int(effort * _STEPS / _ROUNDS / max(len(owner), 1))))
        earlier = np.array([self._learned.get(each, np.zeros(_BINS)) for each in types])
        counts = np.zeros_like(earlier)
        for round_ in range(_ROUNDS):
            _sweep(jobs, ends, owner, np.array([_tables(each) for each in earlier + counts]), sweeps, round_)
            start, kind = jobs[owner, 0], jobs[owner, 1].astype(np.int64)
            seen = (kind >= 0) & (ends[:, 1] == 0)
            bins = (np.log(ends[seen, 0] - start[seen] + _SHIFT) - _LOG_SHORTEST) // _BIN
            cells = kind[seen] * _BINS + np.clip(bins, 0, _BINS - 1).astype(np.int64)
            counts = np.bincount(cells, minlength=earlier.size).reshape(earlier.shape).astype(float)
        for each, learned in zip(types, earlier + counts, strict=True):
            self._learned[each] = learned * min(1, _MEMORY / max(learned.sum(), 1))
