"""The same figures from Celery's events and from the simulator."""

from collections import defaultdict
from typing import Any

import numpy as np

import engine
from benchmarks.real_celery.cases import Case
from benchmarks.real_celery.recording import Event

Figures = dict[str, float]
COUNTS = ("done", "dead", "attempts", "duplicates")
LATENCIES = ("latency_p50", "latency_p95")
TOLERANCE = 0.05


def _times(events: list[Event], kind: str) -> dict[str, list[float]]:
    found = defaultdict(list)
    for event in events:
        if event["type"] == f"task-{kind}":
            found[event["uuid"]].append(event["timestamp"])
    return found


def measured(events: list[Event]) -> Figures:
    """`events` are in order of time."""
    sent, started, succeeded, failed, retried = (
        _times(events, kind) for kind in ("sent", "started", "succeeded", "failed", "retried")
    )
    attempts = sum(map(len, started.values()))
    median, p95 = np.percentile([ends[0] - sent[job][0] for job, ends in succeeded.items()], [50, 95])
    return {
        "done": len(succeeded),
        "dead": len(failed.keys() - succeeded.keys()),
        "attempts": attempts,
        "duplicates": attempts - len(started) - sum(map(len, retried.values())),
        "latency_p50": float(median),
        "latency_p95": float(p95),
    }


def overhead_of(case: Case, events: list[Event]) -> float:
    """From one start to the next on a single busy slot, less the job's own time."""
    starts = [times[0] for times in _times(events, "started").values()]
    return round(float(np.mean(np.diff(starts)) - case.jobs[0]["duration"]), 6)


def simulated(case: Case, overhead: float) -> Figures:
    return _figures(case.experiment(overhead))


def simulated_as_dealt(case: Case, overhead: float, events: list[Event]) -> Figures:
    """Each worker becomes a pool with a queue of its own, which gets the jobs that the real one got."""
    worker_of = {event["uuid"]: event["hostname"] for event in events if event["type"] == "task-received"}
    workers = sorted(set(worker_of.values()))
    experiment = case.experiment(overhead)
    pool = experiment["scenario"]["pools"][0]
    experiment["scenario"] = {
        "trace": [job | {"type": worker_of[uuid]} for job, uuid in zip(case.jobs, _times(events, "sent"), strict=True)],
        "job_types": [{"name": name, "queue": name} for name in workers],
        "pools": [pool | {"name": name, "queues": [name], "workers": 1} for name in workers],
    }
    return _figures(experiment)


def _figures(experiment: dict[str, Any]) -> Figures:
    metrics = engine.run(engine.parse(engine.Experiment, experiment)).cells[0].metrics
    return {name: metrics[name] or 0 for name in (*COUNTS, *LATENCIES)}


def table(rows: list[tuple[str, Figures, Figures]]) -> str:
    """Markdown, with each figure as "real / simulated" and every miss in bold."""
    lines = ["| Case | Done | Dead | Attempts | Duplicates | p50, s | p95, s |", "|---" * 7 + "|"]
    for title, real, model in rows:
        cells = [_marked(f"{real[key]:.0f} / {model[key]:.0f}", real[key] != model[key]) for key in COUNTS]
        for key in LATENCIES:
            error = model[key] / real[key] - 1
            cells.append(_marked(f"{real[key]:.2f} / {model[key]:.2f} ({error:+.1%})", abs(error) > TOLERANCE))
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _marked(text: str, is_miss: bool) -> str:
    return f"**{text}**" if is_miss else text
