"""Outages: the times in which attempts fail far more often than usual, whichever job they are of.

A job that fails again and again is no outage, so only first attempts are evidence of one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from engine.importing.inference.clusters import (
    EVIDENCE,
    Cluster,
    clusters_in,
    contrast,
    covered,
    evidence_needed,
    excess,
    levels_in,
    usual_rate,
)
from engine.importing.inference.episodes import OWN_FAULTS, Episode, Timeline, bounds_us
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import Mask, Places, succeeded

# For a type that had too few jobs to show an incident by itself, at a time when another type shows one.
EVIDENCE_AT_A_KNOWN_TIME = 5
MAX_KNOWN_TIMES = 100
NEARLY_ALL = 0.97
MOSTLY = 0.8
_SHARES_OF_TYPES = np.array([0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None]


def outages_in(timelines: Sequence[Timeline]) -> list[Episode]:
    types = [_Failures(each) for each in timelines if len(each.firsts)]
    found = [episode for each in types if each.hits.any() for episode in each.episodes()]
    of_type = {each.line.kind: each for each in types}
    known = sorted((each for each in found if each.kind != OWN_FAULTS), key=lambda each: -each.attempts)
    times = [(each, EVIDENCE_AT_A_KNOWN_TIME) for each in known[:MAX_KNOWN_TIMES]]
    for time, needed in [*_shared_times(types), *times]:
        if time.type != UNKNOWN and time not in found:
            continue
        found = [of_type[each.type].moved(each, time) if each.overlap(time) > 0 else each for each in found]
        hit = {each.type for each in found if each.overlap(time) > 0}
        found += _alike(time, [each for each in types if each.line.kind not in hit], needed)
    return found


def _shared_times(types: Sequence["_Failures"]) -> Iterator[tuple[Episode, float]]:
    """Types that are each too rare to show an outage may show one together. A much commoner one would drown them."""
    failing = [each for each in types if each.hits.any()]
    most = 5 * np.median([len(each.hits) for each in failing] or [0])
    if len(rare := [each for each in failing if len(each.hits) <= most]) < 2:
        return
    times_us = np.concatenate([each.first_times_us for each in rare])
    order = np.argsort(times_us, kind="stable")
    times_us, hits = times_us[order], np.concatenate([each.hits for each in rare])[order]
    usual = usual_rate(hits, clusters := clusters_in(hits))
    for each in clusters:
        share, is_cut_off = _share(hits[each.first : each.end], usual), each.first == 0 or each.end == len(hits)
        bounds, failures = bounds_us(times_us, each.first, each.end), int(hits[each.first : each.end].sum())
        time = Episode(UNKNOWN, "error", *bounds, share, failures, 0, is_cut_off)
        yield time, evidence_needed(len(hits))


def _alike(time: Episode, types: Sequence["_Failures"], needed: float) -> list[Episode]:
    """The types that an outage at this time hit too. The more it seems to have hit, the less each need show."""
    weighed = [(each, *each.evidence(time)) for each in types]
    shown = [each.outage_like(time) for each, own, _ in weighed if own >= needed]
    rest = [(each, odds) for each, own, odds in weighed if own < needed and odds]
    log_odds = np.array([odds for _, odds in rest])
    fits = np.logaddexp(np.log1p(-_SHARES_OF_TYPES), np.log(_SHARES_OF_TYPES) + log_odds).sum(axis=1)
    if fits.max() < needed:
        return shown
    prior = float(_SHARES_OF_TYPES[fits.argmax(), 0])
    likely = [each for each, odds in rest if odds > max(np.log((1 - prior) / prior), 0)]
    # Each has too few attempts for a share or a pace of its own.
    own = [each.outage_like(time) for each in likely]
    pace = sum(each.fail_after * each.attempts for each in own) / max(sum(each.attempts for each in own), 1)
    return shown + [replace(each, amount=time.amount, fail_after=pace) for each in own]


def _share(failed: Mask, usual: float) -> float:
    share = (failed.mean() - usual) / (1 - usual)
    return 1 if share > NEARLY_ALL else float(max(share, 0.01))


class _Failures:
    def __init__(self, line: Timeline) -> None:
        self.line, self.hits, self.first_times_us = line, line.failed[line.firsts], line.times_us[line.firsts]
        self._failures = int(np.count_nonzero(self.hits))

    @cached_property
    def clusters(self) -> list[Cluster]:
        return clusters_in(self.hits)

    @cached_property
    def _usual(self) -> float:
        return usual_rate(self.hits, self.clusters)

    def episodes(self) -> Iterator[Episode]:
        line, firsts = self.line, self.line.firsts
        levels = ((whole, each) for whole in self.clusters for each in levels_in(self.hits, whole, self._usual))
        for whole, each in levels:
            first, last = int(firsts[each.first]), int(firsts[each.end - 1])
            if line.is_one_batch(firsts[each.first : each.end]):
                continue
            # Retries tell more closely when it began and ended.
            before = firsts[each.first - 1] if each.first else -1
            after = firsts[each.end] if each.end < len(firsts) else len(line)
            reach_us = max(line.times_us[last] - line.times_us[first], 1)
            while first - 1 > before and line.failed[first - 1] and self._gap_us(first - 1) <= reach_us:
                first -= 1
            while last + 1 < after and line.failed[last + 1] and self._gap_us(last) <= reach_us:
                last += 1
            outage = self._outage(first, last + 1, *bounds_us(line.times_us, first, last + 1))
            is_own = self._sticks_to_jobs(each, outage) or self._outlasts(each, whole.end)
            yield replace(outage, kind=OWN_FAULTS) if is_own else outage

    def _gap_us(self, place: int) -> int:
        return int(self.line.times_us[place + 1] - self.line.times_us[place])

    def _seconds_of(self, chosen: Mask | slice) -> Places:
        """The second attempts after those of these first attempts that failed."""
        attempts, places = self.line.attempts, self.line.places[self.line.firsts[chosen][self.hits[chosen]]]
        found: Places = places[attempts.counts[attempts.job[places]] > 1] + 1
        return found

    @cached_property
    def _usual_again(self) -> float:
        """How often a job that failed by itself does so again."""
        return usual_rate(self.line.attempts.failed[self._seconds_of(~covered(len(self.hits), self.clusters))], [])

    def _sticks_to_jobs(self, cluster: Cluster, outage: Episode) -> bool:
        """In an outage a retry has the chance of any other attempt. Here the same jobs went on failing."""
        attempts, own = self.line.attempts, slice(cluster.first, cluster.end)
        seconds, rate = self._seconds_of(own), float(self.hits[own].mean())
        again = attempts.failed[seconds[attempts.start_us[seconds] < outage.to_us]]
        expected = rate + min(self._usual / rate, 1) * max(self._usual_again - rate, 0)
        return expected < 1 and excess(again, expected) >= EVIDENCE and 1 - again.mean() < (1 - expected) / 2

    def _outlasts(self, cluster: Cluster, calm: int) -> bool:
        """Whether its jobs went on failing once new jobs succeeded again, as a burst of poison jobs does."""
        line, own = self.line, slice(cluster.first, cluster.end)
        jobs = line.attempts.job[line.places[line.firsts[own][self.hits[own]]]]
        following = next((each.first for each in self.clusters if each.first >= calm), len(self.hits))
        later = line.places[slice(*np.append(line.firsts, len(line))[[calm, following]])]
        later = later[np.isin(line.attempts.job[later], jobs)]
        again = line.attempts.failed[later[np.unique(line.attempts.job[later], return_index=True)[1]]]
        expected = self._usual + min(self._usual / self.hits[own].mean(), 1) * max(self._usual_again - self._usual, 0)
        return excess(again, expected) >= EVIDENCE and again.mean() >= MOSTLY

    def evidence(self, time: Episode) -> tuple[float, float]:
        """Log likelihood ratios against the type's usual failures: of any outage at that time, and of that one."""
        inside = self.hits[own := slice(*self.first_times_us.searchsorted([time.from_us, time.to_us]))]
        failures, outside = int(np.count_nonzero(inside)), len(self.hits) - len(inside)
        if not (len(inside) and outside):
            return 0, 0
        usual = (self._failures - failures + 0.5) / (outside + 1)
        rate = usual + (1 - usual) * min(time.amount, NEARLY_ALL)
        odds = failures * np.log(rate / usual) + (len(inside) - failures) * np.log((1 - rate) / (1 - usual))
        shown = contrast(self.hits, own) if odds > 0 or failures > 2 * usual * len(inside) else 0
        return shown, min(float(odds), shown)

    def moved(self, own: Episode, time: Episode) -> Episode:
        """To a time that many more attempts show, if that explains the type's own about as well."""
        if own.kind == OWN_FAULTS or time.attempts < 2 * own.attempts:
            return own
        old, new = (self.line.during(each) for each in (own, time))
        kept = self.line.failed[max(old.start, new.start) : min(old.stop, new.stop)]
        before, after, common = (
            excess(each, self._usual) for each in (self.line.failed[old], self.line.failed[new], kept)
        )
        return self.outage_like(time) if min(after, common) > max(before - EVIDENCE_AT_A_KNOWN_TIME, 0) else own

    def outage_like(self, known: Episode) -> Episode:
        own = self.line.during(known)
        return replace(self._outage(own.start, own.stop, known.from_us, known.to_us), is_cut_off=known.is_cut_off)

    def _outage(self, first: int, end: int, from_us: int, to_us: int) -> Episode:
        line = self.line
        failed, seconds, places = line.failed[first:end], line.seconds[first:end], line.places[first:end]
        # Where only a job's last attempt is timed, the retries that are seen here are mostly successes.
        fair = failed if line.is_complete else failed[line.attempts.retry[places] == 0]
        hangs = np.count_nonzero(line.outcome[first:end] == Outcome.TIMEOUT) > np.count_nonzero(failed) / 2
        timed = seconds[failed & (seconds >= 0)]
        return Episode(
            line.kind,
            "hang" if hangs else "error",
            from_us,
            to_us,
            _share(fair if len(fair) else failed, self._usual),
            int(np.count_nonzero(failed)),
            float(timed.mean()) if len(timed) and not hangs else 0,
            first == 0 or end == len(line),
            bool(succeeded(line.attempts.trace)[line.attempts.job[places[failed]]].any()),
        )
