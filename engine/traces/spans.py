"""The spans in OpenTelemetry's JSON (OTLP) that send or run a job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

_PRODUCER, _CONSUMER = (4, "4", "SPAN_KIND_PRODUCER"), (5, "5", "SPAN_KIND_CONSUMER")
_ERROR = (2, "STATUS_CODE_ERROR")
_THRESHOLD = re.compile(r"\bot=(?:[^,]*;)?th:([0-9a-f]{1,14})")
_LONGEST_SKEW = 3600

Ending = Literal["succeeded", "retried", "failed", "error"]  # An "error" does not say whether a retry follows.


@dataclass(slots=True)
class Span:
    """A message's sending, or an attempt at it. Times are epoch seconds."""

    id: str
    message: str | None
    type: str
    queue: str | None
    host: str | None
    start: float
    end: float
    sender: str | None = None  # Of an attempt: the span that sent it, or one under that.
    ending: Ending = "succeeded"
    is_timeout: bool = False
    retries: int | None = None
    due: float | None = None  # When its delay ended.
    enqueued: float | None = None  # If the attempt's own span says.


@dataclass
class Spans:
    sends: list[Span] = field(default_factory=list)
    runs: list[Span] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)  # Of every span, since any may lie between two of these.
    sampled: float = 1  # The least chance of being kept that a job's span states.

    def add(self, document: dict[str, Any]) -> None:
        for resource in document.get("resourceSpans") or document.get("batches") or ():
            about = _attributes(resource.get("resource") or {})
            for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
                for span in scope.get("spans") or ():
                    if parent := span.get("parentSpanId"):
                        self.parents[span["spanId"].lower()] = parent.lower()
                    if span.get("kind") in (*_PRODUCER, *_CONSUMER):
                        self._add_messaging(span, about)

    def _add_messaging(self, span: dict[str, Any], about: dict[str, Any]) -> None:
        given = _attributes(span)
        operation = given.get("messaging.operation.type") or given.get("messaging.operation")
        if span["kind"] in _PRODUCER:
            self.sends.append(_span(span, given, about))
        elif operation not in ("receive", "settle"):
            self.runs += _runs(span, given, about)
            if threshold := _THRESHOLD.search(span.get("traceState") or ""):
                self.sampled = min(self.sampled, 1 - int(threshold[1], 16) / 16 ** len(threshold[1]))


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    pairs = holder.get("attributes") or ()
    return {pair["key"]: value for pair in pairs for value in (pair.get("value") or {}).values()}


def _first(given: dict[str, Any], *keys: str) -> str | None:
    return next((str(given[key]) for key in keys if given.get(key)), None)


def _message(given: dict[str, Any]) -> str | None:
    return _first(given, "messaging.message.id", "messaging.message_id")


def _span(span: dict[str, Any], given: dict[str, Any], about: dict[str, Any]) -> Span:
    queue = _first(given, "messaging.destination.name", "messaging.destination")
    name = _first(given, "celery.task_name", "messaging.sidekiq.job_class") or queue or str(span.get("name") or "job")
    # `celery.hostname` is overwritten by the sender's name. Celery's spans come from a worker's child processes.
    machine = _first(about, "k8s.pod.name", "host.name")
    if machine and "celery.task_name" in given:
        process = _first(about, "process.parent_pid", "service.name")
    else:
        process = _first(about, "process.pid", "service.instance.id")
    host = "@".join(filter(None, (process, machine))) or None
    start, end = (int(span[key]) / 1e9 for key in ("startTimeUnixNano", "endTimeUnixNano"))
    return Span(span["spanId"].lower(), _message(given), name, queue, host, start, end)


def _runs(span: dict[str, Any], given: dict[str, Any], about: dict[str, Any]) -> Iterator[Span]:
    """One for each message of a batch, as if they were done in turn."""
    links = span.get("links") or [{"spanId": span.get("parentSpanId") or ""}]
    is_batch = len(links) > 1 and not _message(given)
    events = {event.get("name"): event for event in span.get("events") or ()}
    error = given.get("error.type") or _attributes(events.get("exception", {})).get("exception.type") or ""
    group = _first(given, "messaging.consumer.group.name", "messaging.destination.subscription.name")
    for place, link in enumerate(links if is_batch else links[:1]):
        run = _span(span, given, about)
        run.sender = link["spanId"].lower() or None
        if is_batch:
            each = (run.end - run.start) / len(links)
            run.start, run.end = run.start + place * each, run.start + (place + 1) * each
        run.message = run.message or _message(_attributes(link))
        if group:  # Each group has its own copy of a message.
            run.type = f"{run.type} {group}"
        if "celery.task_name" in given:
            run.ending = _CELERY_ENDINGS.get(given.get("celery.state", ""), "succeeded")
            run.retries, run.due = int(given.get("celery.retries", 0)), _date(given.get("celery.eta"))
        elif (span.get("status") or {}).get("code") in _ERROR or "error.type" in given:
            run.ending = "error"
        run.is_timeout = run.ending != "succeeded" and str(error).endswith("TimeLimitExceeded")
        if "enqueued_at" in events:
            # Older instrumentation takes Sidekiq 8's milliseconds for seconds.
            enqueued = int(events["enqueued_at"]["timeUnixNano"]) / 1e9
            run.enqueued = enqueued if run.start / 2 < enqueued < run.start + _LONGEST_SKEW else None
        yield run


_CELERY_ENDINGS: dict[str, Ending] = {"RETRY": "retried", "FAILURE": "failed", "REJECTED": "error"}


def _date(text: str | None) -> float | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
