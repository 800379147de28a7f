"""Finds events that were lost on the way. A worker's heartbeats count the tasks that it has started."""

from dataclasses import dataclass


@dataclass
class _Heartbeat:
    timestamp: float
    clock: int  # The worker's logical clock, which orders its events.
    processed: int
    starts: int  # The task-started events from before it that have come.

    @property
    def missing(self) -> int:
        return self.processed - self.starts


class LossDetector:
    """For one worker. Its task events are sent in batches, so a heartbeat is judged only when the next has come."""

    def __init__(self) -> None:
        self._starts = 0
        self._settled: _Heartbeat | None = None
        self._latest: _Heartbeat | None = None

    def started(self, clock: int) -> None:
        self._starts += 1
        if self._latest and clock < self._latest.clock:
            self._latest.starts += 1

    def heartbeat(self, timestamp: float, clock: int, processed: int) -> tuple[float, float] | None:
        """The times between which starts were lost, if any were."""
        before, judged = self._settled, self._latest
        self._settled, self._latest = judged, _Heartbeat(timestamp, clock, processed, self._starts)
        if not (before and judged):
            return None
        # A thread can start a task between the count and its heartbeat. That evens out; a loss does not.
        if min(judged.missing, self._latest.missing) > before.missing:
            return before.timestamp, judged.timestamp
        judged.starts = judged.processed - before.missing
        return None
