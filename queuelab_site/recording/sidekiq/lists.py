"""A copy of Redis's queues and of who waits on them. MONITOR shows no replies, so this tells what each BRPOP got."""

from collections import defaultdict
from dataclasses import dataclass

from queuelab_site.recording.redis_recorder import MAX_REMEMBERED
from queuelab_site.recording.sidekiq.payloads import Job

READ_AHEAD = 10_000  # Jobs of a backlog that are read before their turn.
_PAGE, _MAX_PAGE = 200, 5000
_TIMEOUT_LAG = 0.11  # Redis looks for waits that have run out ten times a second.


class QueueCopy:
    """Jobs are numbered in the order of their turn. Those of a long backlog are only counted until it nears."""

    def __init__(self) -> None:
        self.length = 0
        self.jobs: dict[int, Job | None] = {}
        self._next = self._known_until = self._next_at_last_page = 0

    def push(self, job: Job | None, at_front: bool = False) -> None:
        self._next -= at_front
        if at_front or len(self.jobs) < MAX_REMEMBERED:
            self.jobs[self._next + (0 if at_front else self.length)] = job
        self.length += 1

    def pop(self) -> Job | None:
        self._next += 1
        self.length -= 1
        return self.jobs.pop(self._next - 1, None)

    def reset(self, length: int) -> None:
        self.jobs.clear()
        self.length, self._known_until = length, self._next

    def wanted_page(self) -> range:
        """The places from the front that should be read now. Redis is ahead of this copy, so it starts early."""
        self._known_until = max(self._known_until, self._next)
        while self._known_until in self.jobs:
            self._known_until += 1
        known, taken = self._known_until - self._next, max(0, self._next - self._next_at_last_page)
        self._next_at_last_page = self._next
        if known >= min(self.length, READ_AHEAD):
            return range(0)
        first = max(0, known - taken)
        return range(first, first + min(_PAGE + 4 * taken, _MAX_PAGE))

    def knows(self, place: int) -> bool:
        return self._next + place in self.jobs

    def learn(self, place: int, job: Job | None) -> None:
        self.jobs[self._next + place] = job


@dataclass(eq=False)
class Waiter:
    """A BRPOP that found its queues empty."""

    client: bytes
    queues: frozenset[str]
    deadline: float


class Waiters:
    def __init__(self) -> None:
        self._by_queue: defaultdict[str, dict[Waiter, None]] = defaultdict(dict)  # Longest waiting first.
        self._by_client: dict[bytes, dict[Waiter, None]] = {}

    def add(self, waiter: Waiter) -> None:
        self._by_client.setdefault(waiter.client, {})[waiter] = None
        for queue in waiter.queues:
            self._by_queue[queue][waiter] = None

    def serve(self, queue: str, now: float) -> Waiter | None:
        waiter = next((each for each in self._by_queue[queue] if now < each.deadline + _TIMEOUT_LAG), None)
        if waiter:
            self._remove(waiter)
        return waiter

    def has_timed_out(self, client: bytes, now: float) -> bool:
        """For a client that asks again: true if that is only because its last wait ran out."""
        waiter = next(iter(self._by_client.get(client, ())), None)
        if waiter is None:
            return False
        is_due = now > waiter.deadline - 0.002  # Redis counts whole milliseconds.
        if is_due or not client.startswith(b"unix:"):  # All the clients of a Unix socket have one name.
            self._remove(waiter)
        return is_due

    def forget(self, before: float) -> None:
        """Those whose processes have gone."""
        for waiter in [each for waiters in self._by_client.values() for each in waiters if each.deadline < before]:
            self._remove(waiter)

    def _remove(self, waiter: Waiter) -> None:
        for queue in waiter.queues:
            del self._by_queue[queue][waiter]
        del self._by_client[waiter.client][waiter]
        if not self._by_client[waiter.client]:
            del self._by_client[waiter.client]
