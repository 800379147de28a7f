"""Made-up jobs, and the files in which monitoring systems would report them."""

import json
from dataclasses import dataclass

import numpy as np

from engine.importing import monitoring
from engine.importing.source import Source

EPOCH = 1_750_000_200
BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, float("inf")]


@dataclass
class Attempts:
    sent: np.ndarray
    wait: np.ndarray
    run: np.ndarray
    failed: np.ndarray
    is_last: np.ndarray
    jobs: int

    @property
    def end(self):
        return self.sent + self.wait + self.run


def attempts(rate, seconds=3600, run=0.5, sigma=0.7, fail=0.0, outage=(0, 0, 1), slow=(0, 0, 1), tries=4, seed=1):
    """`outage` and `slow` are a start, an end and a size. Retries come 40 s after a failure."""
    rng = np.random.default_rng(seed)
    rates = np.broadcast_to(rate(np.arange(seconds)) if callable(rate) else rate, seconds)
    sent = np.repeat(np.arange(seconds), rng.poisson(rates)).astype(float)
    sent += rng.random(len(sent))
    rounds, jobs = [], len(sent)
    for number in range(1, tries + 1):
        times = rng.lognormal(np.log(run) - sigma**2 / 2, sigma, len(sent))
        times *= np.where((slow[0] < sent) & (sent < slow[1]), slow[2], 1)
        refused = (outage[0] < sent) & (sent < outage[1]) & (rng.random(len(sent)) < outage[2])
        failed, times = refused | (rng.random(len(sent)) < fail), np.where(refused, 0.2, times)
        rounds.append((sent, rng.exponential(0.3, len(sent)), times, failed, np.full(len(sent), number == tries)))
        sent = (sent + rounds[-1][1] + times)[failed] + 40
    return Attempts(*map(np.concatenate, zip(*rounds, strict=True)), jobs)


class Server:
    """Scraped every `step` from time 0."""

    def __init__(self, seconds=3600, step=30):
        self.times, self.series = np.arange(0, seconds + 1, step), []

    def gauge(self, metric, values, **labels):
        points = zip(self.times.tolist(), np.broadcast_to(values, len(self.times)).tolist(), strict=True)
        values = [[EPOCH + time, str(value)] for time, value in points if value is not None]
        self.series.append({"metric": ({"__name__": metric} if metric else {}) | labels, "values": values})

    def counter(self, metric, moments, weights=None, **labels):
        self.gauge(metric, np.cumsum(np.histogram(moments, [-1, *self.times], weights=weights)[0]), **labels)

    def histogram(self, metric, moments, values, **labels):
        for bound in BOUNDS:
            self.counter(f"{metric}_bucket", moments[values <= bound], le=str(bound).replace("inf", "+Inf"), **labels)
        self.counter(f"{metric}_sum", moments, values, **labels)
        self.counter(f"{metric}_count", moments, **labels)

    def celery(self, name, each, queue="celery", **labels):
        labels = {"name": name, "queue_name": queue, "hostname": "w1"} | labels
        self.counter(
            "celery_task_sent_total", [*each.sent[: each.jobs], *each.end[each.failed & ~each.is_last]], **labels
        )
        self.counter("celery_task_started_total", each.sent + each.wait, **labels)
        self.counter("celery_task_succeeded_total", each.end[~each.failed], **labels)
        self.counter("celery_task_retried_total", each.end[each.failed & ~each.is_last], **labels)
        self.counter("celery_task_failed_total", each.end[each.failed & each.is_last], **labels)
        self.histogram("celery_task_runtime", each.end[~each.failed], each.run[~each.failed], **labels)
        self.histogram("celery_task_queue_wait_time", each.sent + each.wait, each.wait, **labels)
        return self

    def yabeda(self, name, each, **labels):
        labels = {"worker": name, "queue": "default"} | labels
        self.counter("sidekiq_jobs_enqueued_total", each.sent, **labels)
        self.counter("sidekiq_jobs_executed_total", each.end, **labels)
        self.counter("sidekiq_jobs_success_total", each.end[~each.failed], **labels)
        self.counter("sidekiq_jobs_failed_total", each.end[each.failed], **labels)
        self.histogram("sidekiq_job_runtime_seconds", each.end, each.run, **labels)
        return self

    def reply(self):
        return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": self.series}})


class Imported:
    def __init__(self, folder, *contents, series=None):
        sources = []
        for number, content in enumerate(contents, start=1):
            content = content.reply() if isinstance(content, Server) else content
            sources.append(Source(f"file{number}", folder / f"file{number}"))
            sources[-1].path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.findings = monitoring.read(sources, series)
        self.facts = {fact.path: fact.value for fact in self.findings.facts}
        self.unknowns = " ".join(each.what for each in self.findings.unknowns)
        self.seen = {(each.type, each.metric): each for each in self.findings.observations}

    def rows(self, table):
        rows = {}
        for path, value in self.facts.items():
            if path[0] == table:
                rows.setdefault(path[1], {})[path[2]] = value
        return rows

    @property
    def types(self):
        return self.rows("job_types")

    @property
    def incidents(self):
        return [value for path, value in self.facts.items() if path[0] == "incidents"]
