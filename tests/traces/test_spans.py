"""OpenTelemetry spans as a trace."""

import json
from datetime import UTC, datetime

import pytest

from engine import SpecError
from engine.spec.trace import TraceMapping
from engine.traces.history import Outcome
from engine.traces.reading import read_trace

EPOCH = 1_750_000_000
PRODUCER, CONSUMER = 4, 5


def nanos(seconds):
    return str(EPOCH * 10**9 + round(seconds * 1e9))


def attributes(values):
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in values.items()]


def span(id, kind, start, end, given=None, host="web", **more):
    one = {"spanId": id, "kind": kind, "startTimeUnixNano": nanos(start), "endTimeUnixNano": nanos(end)} | more
    resource = {"attributes": attributes({"host.name": host})}
    return {"resource": resource, "scopeSpans": [{"spans": [one | {"attributes": attributes(given or {})}]}]}


def celery(job, name, queue="celery", **more):
    given = {"messaging.message.id": job, "celery.task_name": name, "messaging.destination": queue}
    return given | {f"celery.{key}": value for key, value in more.items()}


def lines(spans):
    return "".join(json.dumps({"resourceSpans": [each]}) + "\n" for each in spans).encode()


def read(spans):
    return read_trace(lines(spans), TraceMapping())


def labels(column):
    return [column.names[code] for code in column.codes]


def seconds(microseconds):
    return pytest.approx((microseconds / 1e6).tolist(), abs=1e-5)


ETA = datetime.fromtimestamp(EPOCH + 12, UTC).isoformat()
CELERY = [
    span("a1", PRODUCER, 0, 0.01, celery("A", "charge", "pay")),
    span("a2", CONSUMER, 1, 2, celery("A", "charge", "pay", state="RETRY", hostname="gen1@web"), "w1"),
    span("a3", PRODUCER, 1.9, 1.95, celery("A", "charge", "pay"), "w1", parentSpanId="a2"),
    span("a4", CONSUMER, 13, 16, celery("A", "charge", "pay", state="SUCCESS", retries=1, eta=ETA), "w2"),
    span("db", 1, 14, 15.5, host="w2", parentSpanId="A4"),
    span("b1", PRODUCER, 15, 15.1, celery("B", "mail"), "w2", parentSpanId="db"),
    span("b2", CONSUMER, 17, 17.5, celery("B", "mail", state="FAILURE"), "w1", parentSpanId="b1"),
    span("c1", PRODUCER, 16, 16.1, celery("C", "mail")),
    span("d1", PRODUCER, 16, 16.1, celery("D", "of another service")),
]


@pytest.mark.parametrize(
    "content",
    [
        lines(CELERY),
        lines(CELERY[::-1] * 2),
        lines(CELERY) + lines(CELERY)[:90],
        json.dumps({"resourceSpans": CELERY}, indent=2).encode(),
        json.dumps({"resourceSpans": CELERY}).encode("utf-16"),
        lines(CELERY).replace(b'"kind": 4', b'"kind": "4"').replace(b'"kind": 5', b'"kind": "5"'),
    ],
    ids=["lines", "repeated, last first", "still being written", "one object", "UTF-16", "kinds as text"],
)
def test_celery_spans_give_attempts_queues_workers_and_parents(content):
    trace, report = read_trace(content, TraceMapping())
    history, attempts = trace.history, trace.history.attempts
    assert (report.format, report.jobs, report.failed, report.skipped) == ("OpenTelemetry spans", 3, 1, 0)
    assert seconds(trace.at_us) == [0, 15, 16]
    assert labels(history.queue) == ["pay", "celery", "celery"]
    assert (history.parent.tolist(), history.pending.tolist()) == ([-1, 0, -1], [False, False, True])
    assert attempts.outcome.tolist() == [Outcome.ERROR, Outcome.DONE, Outcome.ERROR]
    assert (seconds(attempts.start_us), seconds(attempts.duration_us)) == ([1, 13, 17], [1, 3, 0.5])
    assert attempts.due_us[1] == pytest.approx(12e6, abs=10)
    assert labels(attempts.worker) == ["w1", "w2", "w1"]


def test_sidekiq_spans_need_no_producer():
    def attempt(id, enqueued, start, **more):
        given = {"messaging.message_id": "j", "messaging.sidekiq.job_class": "Mail", "messaging.destination": "low"}
        events = [{"name": "enqueued_at", "timeUnixNano": nanos(enqueued)}]
        return span(id, "SPAN_KIND_CONSUMER", start, start + 1, given, events=events, **more)

    trace, _ = read([attempt("1", 0, 2, status={"code": 2}), attempt("2", 20, 21)])
    attempts = trace.history.attempts
    assert (list(trace.types), trace.failures.tolist(), trace.failed.tolist()) == (["Mail"], [1], [False])
    assert seconds(attempts.start_us) == [2, 21]
    assert attempts.due_us[1] == pytest.approx(20e6, abs=10)


def message(number, sent, start, host="w1", **more):
    given = {"messaging.destination.name": "orders"}
    return [
        span(f"p{number}", PRODUCER, sent, sent + 0.01, given),
        span(f"c{number}", CONSUMER, start, start + 1, given, host, links=[{"spanId": f"p{number}"}], **more),
    ]


def test_a_batch_is_shared_out_among_the_messages_that_it_links_to():
    given, links = {"messaging.destination.name": "orders"}, [{"spanId": "p1"}, {"spanId": "p2"}]
    receive = span("r", CONSUMER, 0, 5, given | {"messaging.operation.type": "receive"}, links=links)
    process = span("c", CONSUMER, 5, 9, given | {"messaging.operation.type": "process"}, links=links)
    trace, _ = read([message(1, 0, 0)[0], message(2, 1, 0)[0], receive, process])
    assert (list(trace.types), seconds(trace.at_us), seconds(trace.duration_us)) == (["orders"], [0, 1], [2, 2])


def test_a_clock_that_is_behind_gives_no_negative_wait_and_keeps_the_others():
    trace, report = read([*message(1, 0, 0.5), *message(2, 10, 7, "slow"), *message(3, 20, 19, "slow")])
    assert seconds(trace.history.attempts.start_us - trace.at_us) == [0.5, 0, 2]
    assert any("up to 3 s before they are sent" in note.message for note in report.notes)


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        (message(1, 0, 1, traceState="ot=th:c"), "as few as 25% were kept"),
        ([message(number, number, number + 1)[number % 2] for number in range(200)], "the spans are a sample"),
        (message(1, 0, 1)[:1], "no span is of the kind consumer"),
        (message(1, 0, 1, endTimeUnixNano="soon"), "starts on line 2 is not OTLP"),
    ],
)
def test_spans_that_would_mislead_are_refused(spans, reason):
    with pytest.raises(SpecError, match=reason):
        read(spans)
