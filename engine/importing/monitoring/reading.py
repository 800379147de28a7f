"""From files of metrics to findings."""

import re
from collections.abc import Sequence

import numpy as np

from engine.importing.facts import ANY, Basis, Findings
from engine.importing.monitoring.arrivals import add_arrivals, filled, first_arrivals
from engine.importing.monitoring.exporters import BULLMQ, CELERY_EXPORTER, FLOWER, LAMBDA, SQS
from engine.importing.monitoring.flows import backlog_of, flow_of, flows
from engine.importing.monitoring.grafana import is_grafana_csv, read_csv
from engine.importing.monitoring.job_types import JobType, add_incidents, add_job_type, job_type
from engine.importing.monitoring.json_files import UnusableFileError, is_json_metrics, read_json
from engine.importing.monitoring.meanings import JOB_COUNTS, understood
from engine.importing.monitoring.pools import add_pools
from engine.importing.monitoring.seen import add_seen
from engine.importing.monitoring.series import Series, joined
from engine.importing.monitoring.timeline import Timeline
from engine.importing.source import Source
from engine.spec.errors import SpecError, spec_error
from engine.spec.limits import SizeLimits
from engine.traces.content import read_text

_STARTING_BACKLOG = 20  # Fewer waiting jobs are the usual come and go.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def is_monitoring(head: str) -> bool:
    """Whether a file that starts with this text holds metrics, and not jobs or settings."""
    head = head.lstrip("\ufeff \t\r\n")
    return is_json_metrics(head) if head.startswith(("{", "[")) else is_grafana_csv(head)


def read(sources: Sequence[Source], series: str | None = None) -> Findings:
    """`series` is what the user says that some of them mean."""
    timeline = Timeline(understood(joined(each for source in sources for each in _series_in(source)), series))
    every = flows(timeline)
    SizeLimits.from_environment().check("job_types", len(every), ())
    has_counts = any(map(timeline.has, JOB_COUNTS))
    if has_counts and not every:
        hint = " BullMQ's stay at 0 unless workers set metrics.maxDataPoints." * (BULLMQ in timeline.exporters)
        raise spec_error((), f"the counts of jobs never rise in this period ({timeline.source(*JOB_COUNTS)}).{hint}")
    jobs = [job_type(timeline, _name(flow.type, "job" if has_counts else ANY), flow) for flow in every]
    found = Findings()
    _add_system(found, timeline)
    _add_traffic(found, timeline, jobs)
    for job in jobs:
        add_job_type(found, timeline, job)
    add_incidents(found, timeline, jobs)
    add_pools(found, timeline, {job.flow.queue for job in jobs if job.flow.queue})
    add_seen(found, timeline, jobs, flow_of(timeline, None))
    found.unknowns = list(dict.fromkeys(found.unknowns))
    return found


def _series_in(source: Source) -> list[Series]:
    try:
        text = read_text(source.path).lstrip()
        series = read_json(source.name, text) if text.startswith(("{", "[")) else list(read_csv(source.name, text))
        if not any(np.isfinite(each.values).any() for each in series):
            raise UnusableFileError("has no data: its query matched nothing in that period")
    except UnusableFileError as error:
        raise spec_error((), f"{source.name} {error}") from None
    except SpecError as error:
        raise spec_error((), f"{source.name}: {error}") from None
    return series


def _name(label: str | None, otherwise: str) -> str:
    return _UNPRINTABLE.sub(" ", label or "").strip()[-120:] or otherwise


def _add_system(found: Findings, timeline: Timeline) -> None:
    for exporter in timeline.exporters:
        if preset := "sqs-lambda" if exporter is SQS and LAMBDA in timeline.exporters else exporter.preset:
            found.add(("policy", "preset"), preset, f"the metrics of {exporter.title}", Basis.INFERRED)
    for caveat in timeline.caveats:
        found.lacks(caveat, "Say so with --series, or put the statistic in the query's Label.")
    if FLOWER in timeline.exporters and not timeline.has("slots"):
        found.lacks("Which queue each task uses: Flower does not say. All share one.", "Record the running system.")
    if CELERY_EXPORTER in timeline.exporters and timeline.has("done") and not timeline.has("sent"):
        found.lacks(
            "Which queue each task uses: without sent events, the exporter puts them all in its default queue.",
            "Set task_send_sent_event, or record the running system.",
        )


def _add_traffic(found: Findings, timeline: Timeline, jobs: list[JobType]) -> None:
    found.add(("scenario", "duration"), round(timeline.duration, 3), "the period of the metrics", Basis.INFERRED)
    arrivals, every = {}, [job.flow for job in jobs]
    for job in jobs:
        backlog = backlog_of(timeline, job.flow, every)
        if counted := first_arrivals(timeline, job.flow, job.of_kind("outage"), backlog):
            arrivals[job.name] = counted
        if backlog is not None and (waiting := round(filled(backlog)[0])) >= _STARTING_BACKLOG:
            inject = {"kind": "inject", "at": 0, "count": waiting} | ({} if job.name == ANY else {"type": job.name})
            found.add(("incidents", f"backlog of {job.name}"), inject, timeline.source("backlog"), Basis.INFERRED)
    if arrivals:
        add_arrivals(found, timeline, arrivals)
    for name in [job.name for job in jobs if job.name not in arrivals] if jobs else [ANY]:
        found.lacks("How many jobs arrive.", "Add a count of jobs, or give --rate.", ("job_types", name, "rate"))
