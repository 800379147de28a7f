"""Run times and waits, from histograms, from sums, or from a chart of their percentiles."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from engine.importing.monitoring.flows import Flow
from engine.importing.monitoring.stretches import Mask, ratio
from engine.importing.monitoring.timeline import Timeline
from engine.importing.run_times import Floats, Point


@dataclass(frozen=True, eq=False)
class Times:
    """What is known of one kind of time, such as "run" or "wait", step by step."""

    buckets: dict[float, Floats]  # By bound: those that took no longer.
    seconds: Floats | None  # In all.
    counts: Floats
    percentiles: dict[float, Floats]  # By share.
    source: str

    def mean(self, where: Mask | slice) -> float | None:
        return None if self.seconds is None else ratio(self.seconds, self.counts, where) or None

    def bucket_points(self, where: Mask | slice) -> list[Point]:
        every = self.buckets.get(math.inf, self.counts)
        if not np.nansum(every[where]):
            return []
        bounds = sorted(bound for bound in self.buckets if 0 < bound < math.inf)
        shares = np.maximum.accumulate([ratio(self.buckets[bound], every, where) for bound in bounds]).clip(max=1)
        return list(zip(bounds, shares.round(9).tolist(), strict=True))

    def points(self, where: Mask) -> list[Point]:
        """Percentiles of different steps cannot be merged, so their mean stands in."""
        shares = sorted(self.percentiles)
        means = [ratio(self.percentiles[share] * self.counts, self.counts, where) for share in shares]
        charted = [pair for pair in zip(np.maximum.accumulate(means).tolist(), shares, strict=True) if pair[0]]
        return self.bucket_points(where) or charted

    def typical(self) -> Floats | None:
        """Something that rises with each step's total time."""
        if self.seconds is not None:
            return self.seconds
        if self.percentiles:
            return self.percentiles[min(self.percentiles, key=lambda share: abs(share - 0.5))] * self.counts
        if math.inf not in self.buckets or len(self.buckets) < 2:
            return None
        bounds = sorted(self.buckets)
        within = np.diff([self.buckets[bound] for bound in bounds], axis=0, prepend=0).clip(min=0)
        return np.asarray(np.minimum(bounds, 2 * bounds[-2]) @ within)


def times_of(timeline: Timeline, what: str, flow: Flow, is_own: bool = False) -> Times:
    """With `is_own`, figures of all types together do not stand in for one type's."""
    roles = [
        role
        for role in timeline.roles()
        if role.startswith(f"{what}_") and not (is_own and flow.type and not timeline.is_by_type(role))
    ]
    scopes = {role.removeprefix(f"{what}_"): flow.type if timeline.is_by_type(role) else None for role in roles}
    by_bound = defaultdict(list)
    for line in timeline.lines(f"{what}_bucket", scopes["bucket"]) if "bucket" in scopes else ():
        by_bound[float(line.meaning.labels["le"])].append(line)
    buckets = {bound: timeline.total(f"{what}_bucket", lines) for bound, lines in by_bound.items()}
    levels = {
        figure: level
        for figure in scopes.keys() - {"bucket", "sum", "count"}
        if (level := timeline.level(f"{what}_{figure}", flow.type)) is not None
    }
    seconds, counts = (
        timeline.counts(f"{what}_{part}", scopes[part]) if part in scopes else None for part in ("sum", "count")
    )
    counts = buckets.get(math.inf) if counts is None else counts
    if counts is None:
        seconds, counts = None, flow.weights
    if seconds is None and "mean" in levels:
        seconds = levels["mean"] * counts
    percentiles = {int(figure[1:]) / 100: level for figure, level in levels.items() if figure != "mean"}
    return Times(buckets, seconds, counts, percentiles, timeline.source(*roles))
