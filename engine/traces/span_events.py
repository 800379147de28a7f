"""From spans to the events of jobs, in Celery's vocabulary, which the trace reader knows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.spec.errors import spec_error
from engine.traces.spans import Span, Spans
from engine.units import counted, show_share, show_time

_DEEPEST = 100  # Spans between a job and one that it sends.
_UNMATCHED = 0.3  # Of both the sends and the runs, which only sampling explains.
_FEWEST_JOBS = 50
_NOTABLE_SKEW = 0.02
_SCHEDULED = 1  # A job that joins its queue this long after it was sent had a delay.
_REMEDY = "so a replay would have too little load. Export a period with no sampling, or use `queuelab record`"


class Event(NamedTuple):
    type: str
    uuid: str
    timestamp: float
    name: str | None = None
    queue: str | None = None
    retries: int | None = None
    eta: float | None = None
    parent_id: str | None = None
    hostname: str | None = None
    runtime: float | None = None
    timed_out: bool | None = None


@dataclass
class _Job:
    id: str
    send: Span | None
    runs: list[Span] = field(default_factory=list)

    @property
    def sent(self) -> float | None:
        return self.send.start if self.send else self.runs[0].enqueued

    @property
    def clocks(self) -> tuple[str | None, str | None]:
        return self.send.host if self.send else None, self.runs[0].host


class JobEvents:
    def __init__(self, spans: Spans) -> None:
        if not spans.runs:
            raise spec_error((), "no span is of the kind consumer, so the file shows no job being run")
        if spans.sampled < 0.95:
            raise spec_error((), f"the spans say that as few as {show_share(spans.sampled)} were kept, {_REMEDY}")
        self._parents, self._sends = spans.parents, {send.id: send for send in spans.sends}
        self._jobs = self._gathered(spans.runs)
        self._job_of_run = {run.id: job.id for job in self._jobs for run in job.runs}
        self._waiting = self._never_run(spans.runs)
        # No job starts before it is sent, so a wait below 0 shows how far two clocks are apart.
        self._skews: dict[object, float] = defaultdict(float)
        for job in self._jobs:
            if job.sent is not None:
                self._skews[job.clocks] = max(self._skews[job.clocks], job.sent - job.runs[0].start)
        self.caveat = self._checked()

    def _above(self, span: str | None) -> Iterator[str]:
        for _ in range(_DEEPEST):
            if span is None:
                return
            yield span
            span = self._parents.get(span)

    def _gathered(self, runs: list[Span]) -> list[_Job]:
        in_order = sorted(self._sends.values(), key=lambda send: -send.start)
        first_sends = {send.message: send for send in in_order if send.message}
        running = {run.id for run in runs}
        open_jobs: dict[tuple[str, str], _Job] = {}
        jobs: list[_Job] = []
        # An exporter that tries again may write a span twice.
        for run in sorted({(run.id, run.start): run for run in runs}.values(), key=lambda run: run.start):
            nearest = next((each for each in self._above(run.sender) if each in self._sends or each in running), "")
            send = first_sends.get(run.message or "") or self._sends.get(nearest)
            key = run.type, run.message or (send.id if send else f"{run.id} {run.start}")
            job = open_jobs.get(key)
            # With no id, one span may have sent many messages. After a success, another run is a job of its own.
            if job is None or job.runs[-1].ending in ("succeeded", "failed"):
                job = open_jobs[key] = _Job(str(len(jobs)), send)
                jobs.append(job)
            job.runs.append(run)
        return jobs

    def _never_run(self, runs: list[Span]) -> list[Span]:
        """Those that another service consumes are not this system's jobs."""
        types = {run.type for run in runs}
        taken = {run.message for run in runs} | {job.send.id for job in self._jobs if job.send}
        sends = (send for send in self._sends.values() if send.type in types and send.id not in taken)
        return list({key: send for send in sends if (key := send.message or send.id) not in taken}.values())

    def _checked(self) -> str:
        ran = len(self._jobs)
        first_sent = min((send.start for send in self._sends.values()), default=0)
        passed = sum(send.start < self._jobs[-1].runs[0].start for send in self._waiting)
        orphans = sum(not job.send and (job.sent or job.runs[0].start) > first_sent for job in self._jobs)
        if ran >= _FEWEST_JOBS and orphans > _UNMATCHED * ran and passed > _UNMATCHED * (passed + ran - orphans):
            raise spec_error((), f"many sends have no run, and many runs no send: the spans are a sample, {_REMEDY}")
        notes = ["Spans do not always show that they were sampled. If they were, the load is understated."]
        if unsent := sum(job.sent is None for job in self._jobs):
            notes.append(f"For {counted(unsent, 'job')} no span shows the sending, so the start stands in for it.")
        if (skew := max(self._skews.values(), default=0)) > _NOTABLE_SKEW:
            notes.append(
                f"Some jobs start up to {show_time(skew)} before they are sent, so the machines' clocks differ. Their "
                "arrivals are moved back, and waits are uncertain by as much."
            )
        return " ".join(notes)

    def _parent(self, send: Span | None, job: str) -> str | None:
        found = next(filter(None, map(self._job_of_run.get, self._above(send.id if send else None))), None)
        return None if found == job else found

    def __iter__(self) -> Iterator[Event]:
        for job in self._jobs:
            for number, run in enumerate(job.runs):
                yield from self._attempt(job, number, run)
        for send in self._waiting:
            yield Event("task-sent", send.id, send.start, send.type, send.queue, 0, None, self._parent(send, send.id))

    def _attempt(self, job: _Job, number: int, run: Span) -> Iterator[Event]:
        skew = self._skews.get(job.clocks, 0)
        sent = job.runs[number - 1].end if number else None if job.sent is None else job.sent - skew
        due = run.due or run.enqueued
        if sent is None or due is None or (not number and not run.due and due - skew < sent + _SCHEDULED):
            due = None
        retries = number if run.retries is None else run.retries
        yield Event(
            "task-received" if sent is None else "task-sent",
            job.id,
            run.start if sent is None else min(sent, run.start),
            run.type,
            run.queue,
            retries,
            due and min(due, run.start),
            self._parent(job.send, job.id),
        )
        yield Event("task-started", job.id, run.start, hostname=run.host)
        ending = run.ending
        if ending == "error":
            ending = "failed" if run is job.runs[-1] else "retried"
        runtime = run.end - run.start
        yield Event(f"task-{ending}", job.id, run.end, hostname=run.host, runtime=runtime, timed_out=run.is_timeout)
