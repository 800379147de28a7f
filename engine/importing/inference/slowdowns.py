"""Slowdowns: the times in which one type's attempts run long far more often than usual."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.importing.inference.clusters import Cluster, clusters_in, covered
from engine.importing.inference.episodes import Episode, Timeline, bounds_us
from engine.traces.history import Outcome
from engine.traces.own_attempts import Mask, Places

MIN_FACTOR = 1.5
MIN_SLOW_JOBS = 10
MAX_SLOW_SHARE = 0.45
MAX_CORRELATION = 0.2
BLOCKED = 10  # Times the p95.


def slowdowns_in(line: Timeline) -> list[Episode]:
    members = np.flatnonzero((line.outcome == Outcome.DONE) & (line.seconds > 0))
    if len(members) < 3 * MIN_SLOW_JOBS:
        return []
    found = list(_slow_stretches(line, members))
    return found + [each for each in _blockages(line, members) if all(each.overlap(other) <= 0 for other in found)]


def _slow_stretches(line: Timeline, members: Places) -> Iterator[Episode]:
    seconds, found = line.seconds[members], list[Cluster]()
    for share in (0.5, 0.75):
        usual = seconds[~covered(len(seconds), found)]
        is_slow = seconds > max(np.quantile(usual, share), 1.25 * np.median(usual))
        if not (found := clusters_in(is_slow)):
            return
    inside = covered(len(seconds), found)
    # Where run times drift or come in runs all the time, there is no usual pace to depart from.
    if inside.mean() > MAX_SLOW_SHARE or _correlation(is_slow[~inside]) > MAX_CORRELATION:
        return
    usual_log = np.log(seconds[~inside]).mean()
    for each in found:
        factor, jobs = math.exp(np.log(seconds[each.first : each.end]).mean() - usual_log), each.end - each.first
        if factor >= MIN_FACTOR and jobs >= MIN_SLOW_JOBS and not line.is_one_batch(members[each.first : each.end]):
            bounds = bounds_us(line.times_us[members], each.first, each.end)
            yield Episode(line.kind, "slowdown", *bounds, factor, jobs, 0, each.end == len(members))


def _blockages(line: Timeline, members: Places) -> Iterator[Episode]:
    """A hang with no timeout fills every slot, so only a few attempts show it. They are let go together."""
    seconds, times_us = line.seconds[members], line.times_us[members]
    for each in clusters_in(seconds > BLOCKED * np.quantile(seconds, 0.95)):
        own = slice(each.first, each.end)
        ends_us = times_us[own] + seconds[own] * 1e6
        if np.ptp(ends_us) < (ends_us.min() - times_us[own][-1]) / 4 and not line.is_one_batch(members[own]):
            to_us = int(min(ends_us.min(), *times_us[each.end : each.end + 1], np.inf))
            factor = float(seconds[own].mean() / np.delete(seconds, own).mean())
            from_us = bounds_us(times_us, each.first, each.end)[0]
            yield Episode(line.kind, "slowdown", from_us, to_us, factor, len(ends_us))


def with_timeouts(line: Timeline, slowdown: Episode, failures: Episode, others: list[Episode]) -> Episode | None:
    """The slowdown, if it explains these failures as attempts that it pushed past their timeout.

    The successes in it are then only the fastest attempts, and understate its factor.
    """
    if failures.common_us(slowdown) < (failures.to_us - failures.from_us) / 2:
        return None
    both = replace(slowdown, from_us=min(slowdown.from_us, failures.from_us), to_us=max(slowdown.to_us, failures.to_us))
    own, is_usual = line.during(both), (line.outcome == Outcome.DONE) & (line.seconds > 0)
    done, cut = line.seconds[own][is_usual[own]], line.seconds[own][line.outcome[own] == Outcome.TIMEOUT]
    for each in (both, *others):
        is_usual[line.during(each)] = False
    if not is_usual.any() or len(cut) <= np.count_nonzero(line.failed[own]) / 2:
        return None
    usual, share = np.sort(line.seconds[is_usual]), len(cut) / (len(cut) + len(done))
    factor = math.exp(np.log(done).mean() - np.log(usual[: math.ceil((1 - share) * len(usual))]).mean())
    is_explained = (usual * factor > np.median(cut)).mean() >= share / 2
    return replace(both, amount=factor, attempts=len(cut) + len(done)) if is_explained else None


def _correlation(hits: Mask) -> float:
    """Of each with the next, less what chance explains."""
    centred = hits - hits.mean()
    variance = float(centred @ centred)
    return float(centred[1:] @ centred[:-1]) / variance - 2 / math.sqrt(len(hits)) if variance else 0
