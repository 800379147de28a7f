import json

from engine import parse
from engine.spec.trace import TraceMapping
from engine.traces.reading import read_trace

T = 1_741_946_400  # 2025-03-14 10:00 UTC
CLEAN = """\
id,type,created_at,duration,status
1,mail,2025-03-14T10:00:00Z,1.25,success
2,report,2025-03-14T10:00:07Z,1230.5,failed
3,mail,2025-03-14T10:01:30Z,0.75,success
"""
CLEAN_JOBS = [(0, 1.25, "mail", 0), (7, 1230.5, "report", 1), (90, 0.75, "mail", 0)]


def read(text, **options):
    return read_trace(text if isinstance(text, bytes) else text.encode(), parse(TraceMapping, options))


def jobs_of(trace):
    """Each job's arrival, duration, type and failures."""
    columns = trace.at_us.tolist(), trace.duration_us.tolist(), trace.type.tolist(), trace.failures.tolist()
    return [
        (at / 1e6, None if us < 0 else us / 1e6, trace.types[kind], failures)
        for at, us, kind, failures in zip(*columns, strict=True)
    ]


def jobs_in(text, **options):
    return jobs_of(read(text, **options)[0])


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def skipped_in(report):
    return [(row.line, row.reason) for row in report.skipped_rows]


def event(kind, job, seconds, **more):
    return {"type": f"task-{kind}", "uuid": job, "timestamp": T + seconds} | more


def recording(*events, end=None):
    first = {"type": "queuelab-recording", "version": 1, "system": "celery", "timestamp": T}
    return json_lines([first, *events, *([{"type": "queuelab-end", "timestamp": T + end}] if end else [])])


def attempts_of(trace):
    """Each attempt's job, number, outcome, start, duration, and when it fell due."""
    if (attempts := trace.history.attempts) is None:
        return []
    unknown = [-1] * len(attempts.job)
    times = (
        unknown if us is None else us.tolist() for us in (attempts.start_us, attempts.duration_us, attempts.due_us)
    )
    seconds = ([None if us < 0 else us / 1e6 for us in column] for column in times)
    return list(zip(attempts.job.tolist(), attempts.number.tolist(), attempts.outcome.tolist(), *seconds, strict=True))


def named(labels):
    return [None if code < 0 else labels.names[code] for code in labels.codes.tolist()]
