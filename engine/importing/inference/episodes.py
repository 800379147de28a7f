"""One job type's attempts in order of time, and its share in an incident."""

from dataclasses import dataclass

import numpy as np

from engine.traces.history import UNKNOWN
from engine.traces.own_attempts import OwnAttempts, Places, Times

OWN_FAULTS = "own faults"


@dataclass(frozen=True)
class Episode:
    type: int
    # "error" or "hang" for an outage; "slowdown"; or OWN_FAULTS, for failures that cluster and yet are no outage.
    kind: str
    from_us: int
    to_us: int
    amount: float  # The share of attempts that it hits, or its factor.
    attempts: int
    fail_after: float = 0
    is_cut_off: bool = False  # It was going on when the type's attempts began or ended.
    has_survivors: bool = True  # Some job that it hit succeeded later.

    def common_us(self, other: "Episode") -> int:
        return min(self.to_us, other.to_us) - max(self.from_us, other.from_us)

    def overlap(self, other: "Episode") -> float:
        return self.common_us(other) / (max(self.to_us, other.to_us) - min(self.from_us, other.from_us))


class Timeline:
    """One type's attempts that have a start, in order of it."""

    def __init__(self, attempts: OwnAttempts, kind: int, places: Places) -> None:
        self.attempts, self.kind, self.places = attempts, kind, places[attempts.start_us[places] != UNKNOWN]
        self.is_complete = len(self.places) == len(places)
        self.times_us = attempts.start_us[self.places]
        self.failed, self.outcome = attempts.failed[self.places], attempts.outcome[self.places]
        self.seconds = attempts.duration_us[self.places] / 1e6
        self.firsts = np.flatnonzero(attempts.retry[self.places] == 0)

    def __len__(self) -> int:
        return len(self.places)

    def during(self, episode: Episode) -> slice:
        return slice(*self.times_us.searchsorted([episode.from_us, episode.to_us]).tolist())

    def is_one_batch(self, members: Places) -> bool:
        """Jobs that were sent together may be alike by nature, and would be so whenever they ran."""
        arrivals_us, starts_us = self._arrivals_us(members), self.times_us[members]
        return bool(np.ptp(arrivals_us) <= np.ptp(starts_us) / 10) and not self._goes_on(members, arrivals_us)

    def _arrivals_us(self, members: Places) -> Times:
        found: Times = self.attempts.trace.at_us[self.attempts.job[self.places[members]]]
        return found

    def _goes_on(self, members: Places, arrivals_us: Times) -> bool:
        """Whether the batch also had many jobs that ran before or after these."""
        own_us, slack_us = self._arrivals_us(self.firsts), np.ptp(arrivals_us)
        batch = np.count_nonzero((arrivals_us.min() - slack_us <= own_us) & (own_us <= arrivals_us.max() + slack_us))
        return bool(batch > 1.5 * len(members) and np.ptp(self.times_us[members]) > 0)


def bounds_us(times_us: Times, first: int, end: int) -> tuple[int, int]:
    """Halfway to the attempts on either side, but not far into a lull."""
    low, high = int(times_us[first]), int(times_us[end - 1])
    most = max(5 * (high - low) // (end - first), 1)
    before, after = low - times_us[max(first - 1, 0)], times_us[min(end, len(times_us) - 1)] - high
    return low - int(min(before // 2, most)), high + int(max(min(after // 2, most) if end < len(times_us) else most, 1))
