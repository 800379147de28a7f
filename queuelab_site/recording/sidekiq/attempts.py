"""Attempts from their start until a heartbeat confirms that they are over, when their lines are written."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from queuelab_site.recording.redis_recorder import MAX_REMEMBERED, MAX_TYPES, Recent
from queuelab_site.recording.sidekiq.pairing import NOBODY, Ending, Pairer, Starts
from queuelab_site.recording.sidekiq.parents import Child, Span, parents_of
from queuelab_site.recording.sidekiq.payloads import Job
from queuelab_site.recording.sidekiq.processes import BEAT_SLACK, SILENT_SECONDS, Process

_BATCH_SECONDS, _BATCH_ATTEMPTS = 60, 20_000
_LINES_AT_ONCE = 5000
_FAILURE_SECONDS = 2  # A thread whose job has failed asks for the next within this.


@dataclass(eq=False, slots=True)
class Attempt:
    job: Job | None  # None if it could not be read in time.
    client: bytes
    group: "Group"
    start: float
    listed: float  # When it was last known to be running.
    earliest_end: float
    end: float = math.inf
    outcome: str | None = None  # As the name of its event.
    is_estimated: bool = False


@dataclass(eq=False)
class Group:
    """The threads on one machine that serve the same queues. Any of them may have ended any of their jobs."""

    host: bytes
    queues: frozenset[str]
    attempts: list[Attempt] = field(default_factory=list)
    fetches: list[tuple[float, bytes]] = field(default_factory=list)  # Ends that have no job yet.
    failures: deque[float] = field(default_factory=deque)  # Ends that have a job, but no fetch yet.
    children: list[Child] = field(default_factory=list)
    settled: float = math.inf  # When its attempts were last written.

    def fetch(self, now: float, client: bytes) -> None:
        while self.failures and self.failures[0] < now - _FAILURE_SECONDS:
            self.failures.popleft()
        if self.failures:
            self.failures.popleft()
        elif self.attempts:
            self.fetches.append((now, client))


class Attempts:
    def __init__(self, event: Callable[..., None]) -> None:
        self.groups: dict[tuple[bytes, frozenset[str]], Group] = {}
        self.running: dict[str, Attempt] = {}
        self.process_of: Recent[bytes, Process] = Recent()  # By client.
        self.counts: Counter[str] = Counter()
        self._event, self._pairer = event, Pairer()
        self._types: dict[str | None, int] = {}
        self._carried = 0
        self._unwritten: deque[tuple[Attempt, list[Process]]] = deque()

    def group(self, host: bytes, queues: frozenset[str]) -> Group:
        if (host, queues) not in self.groups:
            self.groups[host, queues] = Group(host, queues)
        return self.groups[host, queues]

    def start(self, job: Job | None, client: bytes, group: Group, now: float) -> None:
        group.attempts.append(attempt := Attempt(job, client, group, now, now, now))
        group.settled = min(group.settled, now)
        if job:
            self.running[job.uuid] = attempt

    def end(self, uuid: str, outcome: str, now: float) -> Attempt | None:
        """For an end that names its job."""
        if attempt := self.running.pop(uuid, None):
            attempt.end, attempt.outcome = now, outcome
        return attempt

    def listed(self, uuids: Iterable[str], process: Process, now: float) -> None:
        attempts = [self.running[uuid] for uuid in uuids if uuid in self.running]
        # The list was made a moment ago, and after the last of them had started.
        made = max([now - BEAT_SLACK, *(attempt.start for attempt in attempts)])
        for attempt in attempts:
            attempt.listed, attempt.earliest_end = now, made
            self.process_of.remember(attempt.client, process)

    def settle_some(self, processes: list[Process], now: float) -> None:
        """One group at a time, and a few lines at a time, so that reading never pauses for long."""
        if self._unwritten:
            for _ in range(min(len(self._unwritten), _LINES_AT_ONCE)):
                self._write(*self._unwritten.popleft())
            return
        held = sum(len(group.attempts) for group in self.groups.values())
        if held > self._carried + max(_BATCH_ATTEMPTS, self._carried):
            largest = max(self.groups.values(), key=lambda group: len(group.attempts))
            self._settle(largest, processes, now, is_forced=held > 3 * MAX_REMEMBERED)
            self._carried = len(largest.attempts)
        elif due := next((each for each in self.groups.values() if each.settled < now - _BATCH_SECONDS), None):
            self._settle(due, processes, now, is_forced=False)
            self._carried = min(self._carried, held)

    def settle_all(self, processes: list[Process], now: float) -> None:
        for group in list(self.groups.values()):
            self._settle(group, processes, now, is_forced=True)
            self._unwritten.extend((attempt, self._candidates(group, processes)) for attempt in group.attempts)
        while self._unwritten:
            self._write(*self._unwritten.popleft())
        self.groups.clear()
        self.running.clear()

    @staticmethod
    def _candidates(group: Group, processes: list[Process]) -> list[Process]:
        alike = [each for each in processes if group.queues in each.queue_sets]
        return [each for each in alike if each.host == group.host] or [each for each in alike if each.host is None]

    def _processes(self, client: bytes, time: float, candidates: list[Process]) -> list[Process]:
        """Those that a connection may belong to."""
        if len(candidates) > 1 and not client.startswith(b"unix:"):
            if (known := self.process_of.get(client)) in candidates:
                return [known]
            return [each for each in candidates if each.exited > time]
        return candidates

    def _settle(self, group: Group, processes: list[Process], now: float, is_forced: bool) -> None:
        """Unless it is forced, an end waits for the heartbeat that confirms it."""
        candidates = self._candidates(group, processes)
        if open_ := [attempt for attempt in group.attempts if attempt.outcome is None]:
            self._pair(group, open_, candidates, now, is_forced)
        else:
            group.fetches.clear()
        if group.children:
            spans = [Span(each.start, each.end, *each.job[:2]) for each in group.attempts if each.job]
            for child, parent in parents_of(group.children, spans):
                self._event("received", child.uuid, child.time, name=child.name, retries=0, parent_id=parent)
                self.counts["parents"] += 1
            group.children.clear()
        self._unwritten.extend((attempt, candidates) for attempt in group.attempts if attempt.outcome)
        group.attempts, group.settled = [attempt for attempt in group.attempts if not attempt.outcome], now
        if not group.attempts:
            del self.groups[group.host, group.queues]

    def _pair(self, group: Group, open_: list[Attempt], candidates: list[Process], now: float, is_forced: bool) -> None:
        def number(processes: list[Process]) -> int:
            return processes[0].number if len(processes) == 1 else NOBODY

        owners = [self._processes(attempt.client, attempt.start, candidates) for attempt in open_]
        latest = [
            max(attempt.listed, max((each.rules_out(attempt.listed, now) for each in processes), default=math.inf))
            for attempt, processes in zip(open_, owners, strict=True)
        ]
        starts = Starts(
            np.array([attempt.start for attempt in open_]),
            np.array([self._type(attempt.job) for attempt in open_]),
            np.array([attempt.earliest_end for attempt in open_]),
            np.array(latest),
            np.array([number(processes) for processes in owners]),
        )
        fetchers = np.array([number(self._processes(client, time, candidates)) for time, client in group.fetches])
        share = len(open_) / sum(len(each.attempts) for each in self.groups.values())
        paired = self._pairer.pair(starts, np.array([time for time, _ in group.fetches]), fetchers, now, share)
        used = set()
        for attempt, processes, bound, time, ending, fetch in zip(
            open_, owners, latest, paired.time.tolist(), paired.ending.tolist(), paired.fetch.tolist(), strict=True
        ):
            attempt.end = math.inf if ending == Ending.RUNNING else time
            if ending == Ending.RUNNING or not (is_forced or bound < now):
                continue
            used.add(fetch)
            attempt.outcome, attempt.is_estimated = "succeeded", True
            if ending == Ending.UNSEEN:
                self.counts["unseen_ends"] += 1
                attempt.end = (attempt.listed + max(time, attempt.listed)) / 2
                if any(each.has_crashed(now) and each.gone(now) >= attempt.start for each in processes):
                    attempt.outcome = "interrupted"
        oldest = now - 2 * SILENT_SECONDS
        group.fetches = [each for index, each in enumerate(group.fetches) if index not in used and each[0] > oldest]

    def _type(self, job: Job | None) -> int:
        name = job.name if job and (job.name in self._types or len(self._types) < MAX_TYPES) else None
        return self._types.setdefault(name, len(self._types))

    def _write(self, attempt: Attempt, candidates: list[Process]) -> None:
        if (job := attempt.job) is None:
            return
        if self.running.get(job.uuid) is attempt:
            del self.running[job.uuid]
        processes = self._processes(attempt.client, attempt.start, candidates)
        hostname = processes[0].hostname(attempt.group.queues) if len(processes) == 1 else None
        self._event("started", job.uuid, attempt.start, hostname=hostname)
        if attempt.outcome:
            runtime = round(attempt.end - attempt.start, 6) if attempt.outcome == "succeeded" else None
            self._event(attempt.outcome, job.uuid, attempt.end, runtime=runtime, estimated=attempt.is_estimated or None)
            self.counts[attempt.outcome] += 1
