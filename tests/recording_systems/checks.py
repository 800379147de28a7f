"""Compares a recording with the application's own account."""

import time
import tomllib
from collections import Counter, defaultdict

from engine.spec.trace import TraceMapping
from engine.traces.reading import read_trace
from queuelab_site.cli import main
from tests.deployment.services import wait_for
from tests.importing.settings import settings_of

ENDS = {"task-succeeded": True, "task-retried": False, "task-failed": False}


def wait_for_attempts(app, count):
    wait_for(lambda: len(app.attempts()) >= count)


def name_of(events):
    return events[0]["name"].removeprefix("rq_app.")


def of_type(app, name):
    return [events for events in app.jobs().values() if name_of(events) == name]


def kinds(events):
    return [event["type"].removeprefix("task-") for event in events if event["type"] != "task-received"]


def field(events, name):
    return next((event[name] for event in events if name in event), None)


def facts(app):
    found = {".".join(fact.path): fact.value for fact in settings_of(app.recording).facts}
    return found | {
        f"{key}.{name}": each[name] for key, each in found.items() if isinstance(each, dict) for name in each
    }


def imported(app):
    """The experiment that `queuelab import` writes."""
    path = app.folder / "today.toml"
    assert main(["import", str(app.recording), "--replay", str(path)]) == 0
    return tomllib.loads(path.read_text())


def assert_agrees_with_the_application(app):
    """The same jobs with the same outcomes, where each recorded attempt spans one that the application logged."""
    logged = defaultdict(list)
    for attempt in app.attempts():
        logged[attempt["label"], attempt["name"]].append(attempt["ok"])
    jobs = app.jobs().values()
    recorded = [(name_of(events), tuple(ENDS[e["type"]] for e in events if e["type"] in ENDS)) for events in jobs]
    assert Counter(recorded) == Counter((name, tuple(outcomes)) for (_, name), outcomes in logged.items())
    for edge, types, sign in (("start", {"task-started"}, 1), ("end", ENDS, -1)):
        times = sorted(event["timestamp"] for events in jobs for event in events if event["type"] in types)
        delays = [sign * (own - at) for own, at in zip(sorted(a[edge] for a in app.attempts()), times, strict=True)]
        assert min(delays) > -0.002  # BullMQ counts whole milliseconds.
    times = [event["timestamp"] for events in jobs for event in events]
    assert app.lines()[0]["timestamp"] - 0.002 < min(times) < max(times) < time.time()
    trace, _ = read_trace(app.recording, TraceMapping())
    assert (len(trace), len(trace.history.attempts.job)) == (len(logged), len(app.attempts()))
    assert not app.lines("queuelab-gap")
    assert "secret" not in app.recording.read_text()
