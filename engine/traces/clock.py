"""Makes up for a clock that is coarse beside the jobs, or that has no date. All times are microseconds."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.traces.rows import steps

Times = NDArray[np.int64]

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
TICKS = (1000, 10_000, 100_000, SECOND, MINUTE)
MAX_SKEW_US = 100_000  # Between the clocks of two hosts.
SAMPLE = 2000
MIN_TIMES = 10
MIN_TIED_SHARE = 0.02
FEW_TICKS = 5


def step_of(times: Times) -> int:
    """The longest time of which all the gaps are multiples."""
    sample = np.concatenate([times[:SAMPLE], times[:: len(times) // SAMPLE + 1]])
    return int(np.gcd.reduce(sample - sample[:1]))


def tick_of(times: Times) -> int:
    """0 unless clocks have such a step: any other is that of a schedule."""
    return step if (step := step_of(times)) in TICKS else 0


def spread(at: Times, tick: int) -> Times | None:
    """How far to move each of some rising times within its tick. None if those that share one did arrive together."""
    firsts = np.flatnonzero(np.concatenate([[True], at[1:] != at[:-1]]))
    if len(firsts) < MIN_TIMES or 2 * (len(at) - len(firsts)) < MIN_TIED_SHARE * len(at):
        return None
    counts, by_chance = np.empty(len(firsts), np.int32), np.empty(len(firsts), np.bool_)
    tied, repeats = 0, np.zeros(2)
    for step in steps(len(firsts)):
        ticks, own = at[firsts[step]] // tick, np.diff(firsts[step.start : step.stop + 1], append=len(at))
        counts[step] = own = own[: len(ticks)]
        are_next = np.diff(ticks) == 1
        around = np.maximum(np.append(0, own[:-1] * are_next), np.append(own[1:] * are_next, 0))
        by_chance[step] = own < around + 5 * np.sqrt(around + 1)
        is_tied = by_chance[step] & (own > 1)
        tied += int(own[is_tied].sum())
        for place, lag in enumerate((1, 60) if tick == MINUTE else ()):
            later = np.searchsorted(ticks, ticks + lag).clip(max=len(ticks) - 1)
            repeats[place] += (2 * ((ticks[later] == ticks + lag) & (own[later] == own))[is_tied] - 1).sum()
    # A schedule brings the same number of jobs every minute, or at the same minute of every hour.
    if tied < MIN_TIED_SHARE * len(at) or repeats.max() > 0:
        return None
    del firsts
    moves = np.repeat(by_chance, counts)
    moved, rng = at.copy(), np.random.default_rng(0)
    for step in steps(len(at)):
        moved[step] += (rng.random(len(at[step])) * tick).astype(np.int64) * moves[step]
    moved.sort()
    moved -= at
    return moved


def even_out(durations: Times, kinds: NDArray[np.int32], kind_count: int, tick: int) -> bool:
    """Jobs of 0.2 ticks are timed at 0 or 1, and only the mean is true. So a type's two shortest times become one.

    It works in place, and says whether any changed.
    """
    width = FEW_TICKS + 3  # The last bin has all that are longer.
    counts, own = np.zeros((kind_count, width), np.int64), np.arange(kind_count)
    for step in steps(len(durations)):
        ticks, rest = np.divmod(durations[step][known := durations[step] >= 0], tick)
        if rest.any():
            return False
        bins = kinds[step][known] * width + np.minimum(ticks, width - 1)
        counts += np.bincount(bins, minlength=counts.size).reshape(counts.shape)
    least = (counts > 0).argmax(1).clip(max=width - 2)
    shortest, next_shortest = counts[own, least], counts[own, least + 1]
    is_short = (2 * counts[:, : FEW_TICKS + 1].sum(1) > counts.sum(1)) & (next_shortest > 0)
    means = np.rint((least + next_shortest / np.maximum(shortest + next_shortest, 1)) * tick).astype(np.int64)
    limits = np.where(is_short, (least + 1) * tick, -1)
    for step in steps(len(durations)) if is_short.any() else ():
        part, kind = durations[step], kinds[step]
        np.copyto(part, means[kind], where=(part >= 0) & (part <= limits[kind]))
    return bool(is_short.any())


def over_midnight(times: Times) -> Times:
    """Times of day in the order of a file's rows, counted from the first day's midnight."""
    unwrapped = np.unwrap(times, period=DAY).astype(np.int64)
    moves, ordered = np.diff(times), np.sort(times)
    if (np.abs(np.diff(unwrapped)) < DAY / 4).all() or (moves < DAY / 2).all():
        return unwrapped - int(unwrapped.min()) // DAY * DAY
    # Rows in no order: one night, if half of the day is empty.
    gaps = np.diff(ordered)
    is_one_night = gaps.max() > DAY / 2 and (moves < 0).any()
    return np.where(times <= ordered[gaps.argmax()], times + DAY, times) if is_one_night else times


def following(times: pl.Series, earlier: pl.Series) -> pl.Series:
    """Times of day, each on the day that puts it after its `earlier` time, or not long before."""
    return times + ((earlier - DAY / 4 - times) / DAY).ceil().clip(0).fill_null(0) * DAY
