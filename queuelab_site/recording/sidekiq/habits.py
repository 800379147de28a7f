"""Settings that Sidekiq does not publish, but that its commands show."""

from collections import Counter, defaultdict
from typing import Any

_MIN_FETCHES, _MIN_POLLS = 8, 4


class Habits:
    def __init__(self) -> None:
        self._first: defaultdict[frozenset[str], Counter[str]] = defaultdict(Counter)
        self._last_poll: float | None = None
        self._polls = 0
        self._time = self._squares = 0.0

    def fetched(self, queues: frozenset[str], first: str) -> None:
        """With weights, the queues are shuffled for each fetch, and each comes first in proportion to its own."""
        if len(queues) > 1:
            self._first[queues][first] += 1

    def polled(self, now: float) -> None:
        """A process looked for due retries."""
        if self._last_poll is not None:
            interval = now - self._last_poll
            self._polls += interval > 0.02  # One look asks again for each retry that it finds.
            self._time, self._squares = self._time + interval, self._squares + interval**2
        self._last_poll = now

    def interrupt(self) -> None:
        self._last_poll = None

    def settings(self) -> dict[str, Any]:
        first = [
            {queue: counts[queue] for queue in sorted(queues)}
            for queues, counts in self._first.items()
            if counts.total() >= _MIN_FETCHES
        ]
        # The mean time from a random instant to the next look.
        lag = round(self._squares / self._time / 2, 3) if self._polls >= _MIN_POLLS else None
        return {"asked_first": first, "retry_lag": lag}
