"""Outages and slowdowns: stretches in which a type's failures or run times stand well above their usual level."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engine.importing.run_times import Floats

Mask = NDArray[np.bool_]

_OUTAGE_SHARE = 0.2  # Each step is weighed between the usual failures and an outage that hits this share of calls.
_SLOW_FACTOR = 2.2  # Likewise for run times.
_LEAST_FACTOR = 1.5
_FEWEST_ATTEMPTS = 12  # One job's retries must not pass for an incident.
_ATTEMPTS_IN_SAMPLE = 30


@dataclass(frozen=True)
class Stretch:
    kind: Literal["outage", "slowdown"]
    steps: slice
    start: float  # In steps, with the part of the first and last that it took.
    end: float
    size: float  # The share of calls, or the factor.

    def resembles(self, other: "Stretch") -> bool:
        overlap = min(self.end, other.end) - max(self.start, other.start)
        span = max(self.end, other.end) - min(self.start, other.start)
        return self.kind == other.kind and overlap > 0.8 * span and 0.8 < self.size / other.size < 1.25


def calm(stretches: list[Stretch], steps: int) -> Mask:
    """The steps outside them, and not next to them either, if there are such."""
    for margin in (1, 0):
        mask = np.ones(steps, dtype=bool)
        for stretch in stretches:
            mask[max(stretch.steps.start - margin, 0) : stretch.steps.stop + margin] = False
        if mask.any():
            return mask
    return ~mask


def ratio(amounts: Floats, counts: Floats, where: Mask | slice) -> float:
    """Over the steps that have both. 0 if there are none."""
    both = ~np.isnan(amounts[where] + counts[where])
    total = counts[where][both].sum()
    return float(amounts[where][both].sum() / total) if total > 0 else 0.0


def outages(failed: Floats, ended: Floats) -> list[Stretch]:
    failed, ended = _complete(failed, ended)
    if failed.sum() < _FEWEST_ATTEMPTS:
        return []
    usual, found = _low_level(failed, ended), list[Stretch]()
    for _ in range(3):
        low = min(max(usual, 1e-3), 0.99)
        high = low + (1 - low) * _OUTAGE_SHARE
        scores = failed * math.log(high / low) + (ended - failed) * math.log((1 - high) / (1 - low))
        found = []
        for steps in _raised(scores):
            if failed[steps].sum() >= _FEWEST_ATTEMPTS:
                start, end, share = _extent(failed, ended, steps, usual)
                hit = (share - usual) / max(1 - usual, 1e-9)
                found.append(Stretch("outage", steps, start, end, 1 if hit > 0.95 else hit))
        usual = ratio(failed, ended, calm(found, len(ended)))
    return [each for each in found if each.size > 0.02]


def slowdowns(seconds: Floats, runs: Floats) -> list[Stretch]:
    """`seconds` is the time that each step's `runs` took in all."""
    seconds, runs = _complete(seconds, runs)
    ran = (runs > 0.5) & (seconds > 0)
    if ran.sum() < 6 or runs.sum() < 4 * _FEWEST_ATTEMPTS:
        return []
    logs = np.log(np.where(ran, seconds, 1) / np.where(ran, runs, 1))
    # How far chance moves a step's mean is taken from neighbouring steps, which an incident moves together.
    jumps = np.diff(logs[ran]) ** 2 / (1 / runs[ran][1:] + 1 / runs[ran][:-1])
    variance = float(np.mean(np.minimum(jumps, np.quantile(jumps, 0.95)))) * 1.3 / np.maximum(runs, 0.5) + 0.01
    usual, found, shift = _low_level(seconds, runs), list[Stretch](), math.log(_SLOW_FACTOR)
    for _ in range(3):
        if usual <= 0:
            return []
        scores = np.where(ran, shift * (logs - math.log(usual) - shift / 2) / variance, 0)
        # One very long job can raise the mean of a step with few, so such a step is no proof by itself.
        weight = np.maximum(np.where(runs < _ATTEMPTS_IN_SAMPLE, 0.3, 0.51), runs / 1000)
        scores = np.minimum(scores, _threshold(len(runs)) * weight)
        found = []
        for steps in _raised(scores):
            start, end, mean = _extent(seconds, runs, steps, usual)
            if runs[steps].sum() >= _FEWEST_ATTEMPTS and mean >= _LEAST_FACTOR * usual:
                found.append(Stretch("slowdown", steps, start, end, mean / usual))
        usual = ratio(seconds, runs, calm(found, len(runs)))
    return found


def _complete(amounts: Floats, counts: Floats) -> tuple[Floats, Floats]:
    missing = np.isnan(amounts + counts)
    return np.where(missing, 0, amounts), np.where(missing, 0, counts)


def _low_level(amounts: Floats, counts: Floats) -> float:
    """A first guess at the usual ratio, which holds even if incidents fill most of the time."""
    sample = (np.cumsum(counts) // _ATTEMPTS_IN_SAMPLE).astype(np.int64)
    _, sample = np.unique(sample, return_inverse=True)
    totals = np.bincount(sample, counts)
    return float(np.quantile(np.bincount(sample, amounts)[totals > 0] / totals[totals > 0], 0.3))


def _threshold(steps: int) -> float:
    """The log of the odds that a stretch needs, so that chance seldom gives one, however many the steps."""
    return math.log(steps) + 7


def _raised(scores: Floats) -> list[slice]:
    """Runs of steps whose scores add up to the threshold. A run ends where the steps after it lose half as much."""
    threshold, found = _threshold(len(scores)), list[slice]()
    if scores[scores > 0].sum() < threshold:
        return found
    start, stop, total, best = 0, 0, 0.0, 0.0
    for step, score in enumerate([*scores.tolist(), -math.inf]):
        total += score
        if total > best:
            best, stop = total, step + 1
        elif total <= 0 or total < best - threshold / 2:
            if best >= threshold:
                found.append(slice(start, stop))
            start, total, best = step + 1, 0.0, 0.0
    return found


def _extent(amounts: Floats, counts: Floats, steps: slice, usual: float) -> tuple[float, float, float]:
    """Its start, end and level. A first or last step that is raised less than the rest was hit only in part."""
    first, last = steps.start, steps.stop - 1
    level = ratio(amounts, counts, slice(first + 1, last))
    if level <= usual:
        return first, last + 1, ratio(amounts, counts, steps)
    head, tail = (min(max((amounts[i] / counts[i] - usual) / (level - usual), 0), 1) for i in (first, last))
    return first + 1 - head, last + tail, level
