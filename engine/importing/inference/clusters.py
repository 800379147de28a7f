"""Finds the stretches of a sequence in which something happens far more often than usual: a scan statistic."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from engine.traces.own_attempts import Mask

# Beyond the logarithm of the length. Chance alone then gives a cluster in about one sequence in a thousand.
EVIDENCE = 7.5
MAX_CLUSTERS = 200
_ROUNDS = 3
_RATES = (0.98, 0.7, 0.35)


@dataclass(frozen=True)
class Cluster:
    first: int
    end: int
    score: float


def usual_rate(hits: Mask, clusters: list[Cluster]) -> float:
    outside = hits[~covered(len(hits), clusters)]
    return (np.count_nonzero(outside) + 0.5) / (len(outside) + 1)


def covered(length: int, clusters: list[Cluster]) -> Mask:
    inside = np.zeros(length, np.bool_)
    for each in clusters:
        inside[each.first : each.end] = True
    return inside


def clusters_in(hits: Mask) -> list[Cluster]:
    """In order. The usual rate is that outside them, so it is found in rounds."""
    found: list[Cluster] = []
    usual = usual_rate(hits, found)
    # Where they are most of the sequence, it is the calm that stands out.
    if usual > 0.5 and (calm := _scan(~hits, 1 - usual)):
        usual = usual_rate(hits[covered(len(hits), calm)], found)
    # In a short sequence, a cluster may itself make up the usual rate that hides it.
    elif hits.any() and not hits.all():
        densest = _best(_scores(hits, max(_RATES[0], usual), usual))
        if contrast(hits, slice(densest.first, densest.end)) >= evidence_needed(len(hits)) + 1:
            usual = usual_rate(hits, [densest])
    for _ in range(_ROUNDS if hits.any() else 0):
        before, found = found, _scan(hits, usual)
        usual = usual_rate(hits, found)
        if [(each.first, each.end) for each in before] == [(each.first, each.end) for each in found]:
            break
    return found


def excess(hits: Mask, usual: float) -> float:
    """The log likelihood ratio of the rate among these, if that is above the usual one."""
    count, rate = np.count_nonzero(hits), float(hits.mean()) if len(hits) else 0
    if rate <= usual:
        return 0
    return count * math.log(rate / usual) + (
        len(hits) > count and (len(hits) - count) * math.log((1 - rate) / (1 - usual))
    )


def contrast(hits: Mask, inside: slice) -> float:
    """The log likelihood ratio of a higher rate inside than outside, against one rate for all."""
    rate = float(hits.mean())
    return (own := excess(hits[inside], rate)) and own + excess(~np.delete(hits, inside), 1 - rate)


def evidence_needed(length: int) -> float:
    return math.log(length) + EVIDENCE


def levels_in(hits: Mask, cluster: Cluster, usual: float) -> list[Cluster]:
    """Its parts, where some have a much higher rate than others."""
    inner = clusters_in(hits[cluster.first : cluster.end])
    edges = sorted({0, cluster.end - cluster.first, *(edge for each in inner for edge in (each.first, each.end))})
    parts = [(cluster.first + first, cluster.first + end) for first, end in pairwise(edges)]
    scored = [Cluster(first, end, excess(hits[first:end], usual)) for first, end in parts]
    return [each for each in scored if each.score >= EVIDENCE / 2] if inner else [cluster]


def _scores(hits: Mask, rate: float, usual: float) -> NDArray[np.float64]:
    return np.where(hits, math.log(rate / usual), math.log((1 - rate) / (1 - usual)))


def _best(scores: NDArray[np.float64]) -> Cluster:
    """The run with the largest sum."""
    sums = np.concatenate([[0], np.cumsum(scores)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    first = end - int(sums[end::-1].argmin())
    return Cluster(first, end, float(sums[end] - sums[first]))


def _scan(hits: Mask, usual: float) -> list[Cluster]:
    needed = evidence_needed(len(hits))
    rates = [rate for rate in (*_RATES, min(6 * usual, _RATES[-1])) if rate > usual + 0.05 and rate > 1.15 * usual]
    scores = [_scores(hits, rate, usual) for rate in set(rates)]
    found, ranges = list[Cluster](), [(0, len(hits))] if scores else []
    while ranges and len(found) < MAX_CLUSTERS:
        low, high = ranges.pop()
        best, own = max(((_best(each[low:high]), each) for each in scores), key=lambda pair: pair[0].score)
        if best.score < needed:
            continue
        first, end = low + best.first, low + best.end
        # Two clusters with a calm between them are not one.
        if (calm := _best(-own[first:end])).score >= needed:
            ranges += [(low, first + calm.first), (first + calm.end, high)]
        else:
            found.append(Cluster(first, end, best.score))
            ranges += [(low, first), (end, high)]
    return sorted(found, key=lambda each: each.first)
