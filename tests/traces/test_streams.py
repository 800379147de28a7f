"""Long files, which are read in batches, and several files as one trace."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from engine import SpecError
from engine.spec.trace import TraceMapping
from engine.traces import content, events, packed_tables, rows
from engine.traces.history import Outcome
from engine.traces.reading import read_traces
from engine.traces.rows import order_of
from tests.traces.files import T, attempts_of, event, jobs_of, json_lines, named, read, recording


def table(header, row, count=120):
    return header + "\n" + "".join(row(job) + "\n" for job in range(count))


def log(job, seconds, word="done", pid=1):
    line = f"INFO 2025-03-14T10:{{:02}}:{{:02}}.000Z pid={pid} tid=x jid={job} class=A{{}}\n"
    return line.format(*divmod(seconds, 60), ": start"), line.format(*divmod(seconds + 2, 60), f" elapsed=2: {word}")


def as_parquet(text):
    pl.read_csv(io.StringIO(text)).write_parquet(saved := io.BytesIO())
    return saved.getvalue()


ATTEMPTS = table(
    "job_id,queue,host,parent,tenant,start,duration_s,status",
    lambda n: f"j{n % 70},q{n % 7},h{n % 3},j{n // 2},t{n % 5},{T + n * 3.5},2,{'failed' if n < 50 else 'ok'}",
)
LONG = {
    "attempts far apart": ATTEMPTS,
    "gzip": gzip.compress(ATTEMPTS.encode()),
    "Parquet": as_parquet(ATTEMPTS),
    "UTF-16": table("at,type", lambda n: f"{n},名前🙂{n % 3}").encode("utf-16"),
    "UTF-8": table("at,type", lambda n: f"{n},名前🙂{n % 3}"),
    "Windows-1252, late": table("at,type", lambda n: f"{n},{'é' if n > 99 else 'e'}").encode("cp1252"),
    "faults and quoted lines": "Title\n"
    + table("at,note", lambda n: "" if n % 9 == 0 else f'{n if n % 7 else "x"},"a\n\nb"'),
    "a date order that shows late": table(
        "created", lambda n: f"{1 + n // 8:02}/02/2025 10:00:{n % 8 * 7:02}", 99 + 30
    ),
    "a decimal mark that shows late": table("at,duration", lambda n: f'{n},"1,{250 if n != 90 else 5}"'),
    "times of day": table("time", lambda n: f"{n * 2 % 24:02}:00:{n % 60:02}"),
    "columns that fill late": table(
        "created,started,ended,status",
        lambda n: f"{T + n * 99}," + (f"{T + n * 99},{T + n * 99 + 50},failed" if 60 < n < 90 else ",,"),
    ),
    "spaces": table("arrival  runtime", lambda n: f"{n}   {n % 7}" if n % 11 else "# remark"),
    "Slurm": table("JobID|Submit", lambda n: f"{n // 3}{('', '.batch', '.0')[n % 3]}|{T + n * 9}"),
    "JSON Lines": "".join(json.dumps({"at": n}) + ("\n" if n % 13 else "x\n\n") for n in range(1, 120)),
    "events": (Path(__file__).parents[1] / "data" / "celery-events.jsonl").read_bytes(),
    "Sidekiq": "".join(line for n in range(40) for line in log(f"j{n % 30}", n * 5, "fail" if n < 10 else "done")),
}


@pytest.mark.parametrize("name", LONG)
def test_batches_give_what_the_whole_file_does(name, monkeypatch):
    whole, report = read(LONG[name])
    monkeypatch.setattr(content, "BLOCK_BYTES", 20_001 if name == "events" else 402)
    monkeypatch.setattr(packed_tables, "PARQUET_BATCH", 50)
    monkeypatch.setattr(events, "EVENTS_AT_ONCE", 50)
    monkeypatch.setattr(rows, "STEP", 40)
    parted, its_report = read(LONG[name])
    assert (jobs_of(parted), attempts_of(parted)) == (jobs_of(whole), attempts_of(whole))
    assert repr(parted.history) == repr(whole.history)
    assert its_report == report


def together(*texts, **options):
    return read_traces([text.encode() for text in texts], TraceMapping(**options))


def test_logs_of_two_days_and_two_workers_are_one_trace():
    (start, end), failed, retried = log("a", 0), log("b", 1, "fail"), log("b", 9)
    trace, report = together(start, end + "".join(failed), "".join(retried))
    assert jobs_of(trace) == [(0, 2, "A", 0), (1, 2, "A", 1)]
    assert (report.failed, named(trace.history.attempts.worker)) == (0, ["file 1 1", "file 2 1", "file 3 1"])


@pytest.mark.parametrize("name", ["events", "Sidekiq", "attempts far apart", "columns that fill late"])
def test_files_that_overlap_count_a_job_once(name):
    lines = (LONG[name] if isinstance(LONG[name], str) else LONG[name].decode()).splitlines(keepends=True)
    header, third = lines[0] * (name not in ("events", "Sidekiq")), len(lines) // 3
    trace, _ = together(header + "".join(lines[third:]), "".join(lines[: 2 * third]))
    whole, _ = read("".join(lines))
    assert (jobs_of(trace), attempts_of(trace)) == (jobs_of(whole), attempts_of(whole))


def test_the_later_of_two_exports_tells_how_a_job_ended():
    job = {"id": 7, "worker": "A", "inserted_at": T, "attempted_at": T + 1, "attempt": 1, "state": "executing"}
    later = job | {"attempted_at": T + 20, "completed_at": T + 21, "attempt": 2, "state": "completed"}
    for texts in (json_lines([job]), json_lines([later])), (json_lines([later]), json_lines([job])):
        assert jobs_of(together(*texts)[0]) == [(0, 1, "A", 1)]


@pytest.mark.parametrize("first", ["id", "row"])
def test_the_tables_of_two_workers_hold_different_jobs(first):
    texts = [table(f"{first},created,duration_s", lambda n, k=k: f"{n},{T + n * k},{n % k}", 40) for k in (2, 3)]
    texts[1] = texts[1].replace(f"0,{T},0\n", f"0,{T},1\n")
    assert together(*texts)[1].jobs == 80


def test_a_workers_log_corrects_a_recording_of_the_same_jobs():
    recorded = recording(
        *(event("sent", job, 0, name="A", queue="q", retries=0) for job in "abc"),
        event("started", "a", 1.4),
        event("sent", "a", 3.5, name="A", retries=1, eta=T + 8),
        event("retried", "a", 3.5),
        event("started", "a", 9.3),
        event("succeeded", "a", 14, estimated=True),
        event("started", "b", 4.2),
        event("succeeded", "b", 7, estimated=True),
        event("started", "c", 5),
        event("succeeded", "c", 6),
    )
    trace, report = together(recorded, "".join([*log("a", 1, "fail"), *log("b", 4, "fail"), *log("a", 9)]))
    assert attempts_of(trace) == [
        *[(0, 1, Outcome.ERROR, 1, 2, None), (0, 2, Outcome.DONE, 9, 2, 8)],
        *[(1, 1, Outcome.ERROR, 4, 2, None), (2, 1, Outcome.DONE, 5, 1, None)],
    ]
    assert (report.failed, trace.history.has_arrivals, report.format) == (1, True, "Recording and Sidekiq text log")


def test_a_log_and_a_table_of_its_jobs():
    assert together("".join(log("abc", 5)), f"jid,class,created\nabc,A,{T}\nxyz,A,{T + 9}\n")[1].jobs == 2


def test_the_time_between_files_is_a_gap():
    trace, _ = together(*(table("created", lambda n, day=day: f"{T + day * 86_400 + n}", 50) for day in (0, 3)))
    assert trace.history.gaps_us == ((49 * 10**6, 3 * 86_400 * 10**6),)


def test_a_skipped_row_names_its_file():
    _, report = together(f"created\n{T}\n", f"created\n{T + 1}\n{T + 2}\nsoon\n")
    assert [(row.file, row.line) for row in report.skipped_rows] == [("file 2", 4)]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("created\n5\n", "file 2 has no dates"),
        (f"created,class\n{T + 5},A\n", "no telling whether they hold the same jobs"),
        (f"created,count\n{T},5\n", "one lists jobs and the other counts them"),
        ("", "file 2: the file is empty"),
    ],
)
def test_files_that_cannot_be_joined_say_why(second, cause):
    with pytest.raises(SpecError, match=cause):
        together("".join(log("a", 5)), second)


def test_two_busy_workers_with_a_coarse_clock_hold_different_jobs():
    texts = ["created\n" + "".join(f"{T + s}\n" * (100 + (s + k) % 2) for s in range(20)) for k in (0, 1)]
    assert (together(*texts)[1].jobs, together(texts[0], texts[0])[1].jobs) == (4020, 2010)


def test_a_job_that_one_recording_left_running_is_not_judged_by_the_next():
    first = recording(event("sent", "a", 0, name="x"), event("started", "a", 1), end=2)
    second = recording(event("sent", "b", 1, name="x"), end=2).replace(str(T // 100), str(T // 100 + 1))
    history = together(first, second)[0].history
    assert (history.gaps_us, history.partial.tolist()) == (((2 * 10**6, 100 * 10**6),), [True, False])


def test_order_of_is_a_stable_argsort():
    column = np.random.default_rng(1).choice(np.array([-1, 0, 7, 2**31 - 1], np.int32), 1000)
    assert order_of(column).tolist() == np.argsort(column, kind="stable").tolist()
