"""Makes up for a clock that is coarse beside the jobs, or that has no date. All times are microseconds."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Times = NDArray[np.int64]

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
TICKS = (1000, 10_000, 100_000, SECOND, MINUTE)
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
    """Rising times, each moved to somewhere in its tick. None if the jobs that share a time did arrive together."""
    ticks, counts = np.unique(at // tick, return_counts=True)

    def counts_at(offset: int) -> NDArray[np.intp]:
        places = np.searchsorted(ticks, ticks + offset).clip(max=len(ticks) - 1)
        return np.where(ticks[places] == ticks + offset, counts[places], 0)

    around = np.maximum(counts_at(-1), counts_at(1))
    by_chance = counts < around + 5 * np.sqrt(around + 1)
    tied = by_chance & (counts > 1)
    if len(ticks) < MIN_TIMES or counts[tied].sum() < MIN_TIED_SHARE * len(at):
        return None
    # A schedule brings the same number of jobs every minute, or at the same minute of every hour.
    if tick == MINUTE and any((counts == counts_at(lag))[tied].mean() > 0.5 for lag in (1, 60)):
        return None
    offsets = (np.random.default_rng(0).random(len(at)) * tick).astype(np.int64)
    return np.sort(at + offsets * np.repeat(by_chance, counts))


def evened(tick: int) -> pl.Expr:
    """Jobs of 0.2 ticks are timed at 0 or 1, and only the mean is true. So a type's two shortest times become one."""
    duration = pl.col("duration")
    is_short = (duration <= duration.min() + tick) & (duration.median() <= FEW_TICKS * tick)
    return (
        pl.when(is_short).then(duration.filter(is_short).mean().round().cast(pl.Int64)).otherwise(duration).over("type")
    )


def over_midnight(times: Times) -> Times:
    """Times of day in the order of a file's rows, counted from the first day's midnight."""
    unwrapped = np.unwrap(times, period=DAY).astype(np.int64)
    steps, ordered = np.diff(times), np.sort(times)
    if (np.abs(np.diff(unwrapped)) < DAY / 4).all() or (steps < DAY / 2).all():
        return unwrapped - int(unwrapped.min()) // DAY * DAY
    # Rows in no order: one night, if half of the day is empty.
    gaps = np.diff(ordered)
    is_one_night = gaps.max() > DAY / 2 and (steps < 0).any()
    return np.where(times <= ordered[gaps.argmax()], times + DAY, times) if is_one_night else times


def following(times: pl.Series, earlier: pl.Series) -> pl.Series:
    """Times of day, each on the day that puts it after its `earlier` time, or not long before."""
    return times + ((earlier - DAY / 4 - times) / DAY).ceil().clip(0).fill_null(0) * DAY
