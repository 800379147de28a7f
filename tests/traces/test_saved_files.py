"""Files as people save them: packed, encoded, in workbooks, and with columns that need understanding."""

import bz2
import gzip
import io
import json
import lzma
import os
import threading
import zipfile
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter

from engine import SpecError
from engine.spec.trace import TraceMapping
from engine.traces.content import read_text
from engine.traces.history import Outcome
from engine.traces.mapping import CHOSEN_ROLES
from engine.traces.reading import open_table, read_trace
from tests.traces.files import (
    CLEAN,
    CLEAN_JOBS,
    T,
    attempts_of,
    event,
    jobs_in,
    jobs_of,
    json_lines,
    named,
    read,
    recording,
    skipped_in,
)

FRAME = pl.read_csv(io.StringIO(CLEAN), try_parse_dates=True)
FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "dd/mm/yyyy", time: "hh:mm:ss", timedelta: "[mm]:ss.00"}


def workbook(**sheets):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"in_memory": True, "remove_timezone": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                for place, cell in enumerate(row):
                    sheet.write(line, place, cell, book.add_format({"num_format": FORMATS.get(type(cell), "")}))
    return saved.getvalue()


def parquet(frame):
    saved = io.BytesIO()
    frame.write_parquet(saved)
    return saved.getvalue()


APART = [(at.date(), at.time(), timedelta(seconds=took), kind, status) for _, kind, at, took, status in FRAME.rows()]
SAVED = {
    "gzip of two parts": gzip.compress(CLEAN[:50].encode()) + gzip.compress(CLEAN[50:].encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "UTF-16, big-endian": ("\ufeff" + CLEAN.replace(",", "\t")).encode("utf-16-be"),
    "workbook": workbook(Jobs=[FRAME.columns, *FRAME.rows()]),
    "workbook with a cover": workbook(About=[["March"]], Jobs=[[], ["Jobs"], [], FRAME.columns, *FRAME.rows()]),
    "workbook of clocks": workbook(Jobs=[("Queued date", "Queued time", "Run time", "Task", "Status"), *APART]),
    "Parquet": parquet(FRAME),
    "Parquet of text": parquet(pl.read_csv(io.StringIO(CLEAN), infer_schema=False)),
    "Parquet of bytes": parquet(FRAME.cast({pl.String: pl.Binary}).with_columns(digest=pl.lit(b"\xff"))),
    "Parquet of own types": parquet(
        FRAME.with_columns(
            pl.col("created_at").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"),
            duration=pl.duration(milliseconds=pl.col("duration") * 1000),
            type=pl.col("type").cast(pl.Categorical),
            status=pl.col("status") == "success",
            tags=pl.concat_list("id"),
        )
    ),
    "Parquet, nested": parquet(FRAME.select(job=pl.struct(pl.all()))),
    "Parquet of clocks": parquet(pl.DataFrame(APART, ["date", "time", "duration", "task", "status"], orient="row")),
    "spaces": "# March\n" + CLEAN.replace(",", "   "),
    "single spaces": CLEAN.replace(",", " ").replace("14T", "14 "),
    "spaces, ruled": CLEAN.replace("created_at", "Created at")
    .replace(",", "  ")
    .replace("status\n", "status\n-- ----\n"),
    "psql": CLEAN.replace(",", " | ").replace("status\n", "status\n---+------+--\n"),
    "Markdown": "".join(
        f"|{line}|\n" for line in CLEAN.replace(",", "|").replace("status\n", "status\n-|-|-|-|-\n").splitlines()
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_reads_like_the_clean_file(form, tmp_path):
    (path := tmp_path / "jobs.gz").write_bytes(SAVED[form].encode() if isinstance(SAVED[form], str) else SAVED[form])
    trace, report = read_trace(path, TraceMapping())
    assert (jobs_of(trace), report.skipped) == (CLEAN_JOBS, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_keep_their_letters(encoding):
    text = "at,type\n0,résumé € µ\n"
    assert read(text.encode(encoding))[0].types == ("résumé € µ",)
    assert (read_text(text.encode(encoding)), read_text(gzip.compress(text.encode(encoding)), 12)) == (text, text[:12])


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_text, args=[CLEAN], daemon=True).start()
    assert jobs_of(read_trace(path, TraceMapping())[0]) == CLEAN_JOBS


def test_a_sheet_can_be_chosen_and_its_rows_keep_their_numbers():
    saved = workbook(Long=[["at"], *[[0]] * 9], Short=[[], ["at"], [5], ["soon"]])
    assert skipped_in(read(saved, sheet="Short")[1]) == [(4, 'has no readable time in "at"')]
    with pytest.raises(SpecError, match=r'^sheet: unknown sheet "Shrot"'):
        read(saved, sheet="Shrot")


def zipped(text):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", text)
    return saved.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zipped, lambda text: parquet(pl.DataFrame({"at": [0] * 99_000}))])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(pack, monkeypatch, tmp_path):
    monkeypatch.setenv("QUEUELAB_MAX_TRACE_MB", "1")
    (path := tmp_path / "small").write_bytes(pack(b"at\n" + b"0\n" * 600_000))
    with pytest.raises(SpecError, match="too large once unpacked: the limit is 1 MB"):
        read_trace(path, TraceMapping())


@pytest.mark.parametrize(("form", "cause"), [("workbook", "damaged"), ("Parquet", "as Parquet"), ("xz", "cut short")])
def test_a_file_that_was_cut_short_says_so(form, cause):
    with pytest.raises(SpecError, match=cause):
        read(SAVED[form][:-40])


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Queued date,Queued time", {}),
        ("Queued date,Queued time", {"arrival": "Queued time"}),
        ("Queued date,Queued time", {"arrival": "Queued date"}),
        ("Date,Start", {}),
        ("Day,Made", {"arrival": "Made"}),
        ("a,b", {"arrival": "a + b"}),
    ],
)
def test_a_date_goes_with_its_time(header, options):
    assert read(f"{header}\n03/16/2026,09:00:00\n03/19/2026,10:00\n", **options)[1].span == 73 * 3600


def test_one_date_serves_a_start_and_an_end():
    text = "Date,Start,End\n2026-03-16,23:59:00,00:01:00\n2026-03-18,23:59:00,23:59:30\n"
    assert [job[:2] for job in jobs_in(text)] == [(0, 120), (172_800, 30)]


@pytest.mark.parametrize(
    ("name", "cells", "options", "failures"),
    [
        ("No. of retries", "0 1 2", {}, [0, 1, 2]),
        ("numAttempts", "1 2 3", {}, [0, 1, 2]),
        ("Times retried", "0 1 2", {"attempts": "Times retried"}, [0, 1, 2]),
        ("again", "0 1 2", {"retries": "again"}, [0, 1, 2]),
        ("Failed attempts", "0 1 2", {}, [0, 1, 2]),
        ("Is failed", "FALSE TRUE FALSE", {}, [0, 1, 0]),
        ("has_error", "0 1 0", {}, [0, 1, 0]),
        ("Was successful?", "yes no yes", {}, [0, 1, 0]),
        ("render_failed", "f t f", {"status": "render_failed"}, [0, 1, 0]),
        ("flag", "false true false", {"status": "flag", "failed": "true"}, [0, 1, 0]),
    ],
)
def test_a_column_says_what_it_means(name, cells, options, failures):
    text = f"at,{name}\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells.split()))
    assert [job[3] for job in jobs_in(text, **options)] == failures


def test_a_yes_that_could_mean_either_is_asked_about():
    with pytest.raises(SpecError, match=r"^failed: "):
        read("at,flag\n0,true\n1,false\n", status="flag")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("render_status", "SUCCEED", "FAILED"), ("how", "ok", "error"), ("render_failed", "no", "yes")],
)
def test_an_unread_status_is_asked_about(name, good, bad):
    text = f"at,{name}\n" + f"0,{good}\n" * 300
    assert read(text)[1].failed == 0
    with pytest.raises(SpecError, match=f'^status: "{name}" looks like a status'):
        read(text := text + f"1,{bad}\n")
    assert (read(text, status=name)[1].failed, read(text, status="none")[1].failed) == (1, 0)


@pytest.mark.parametrize(
    ("name", "cells", "options", "seconds"),
    [
        ("Duration", ("00:21.5", "01:04.5"), {}, [21.5, 64.5]),
        ("Duration", ("01:04", "1:00:00"), {}, [64, 3600]),
        ("Duration (h:mm)", ("00:21", "1:04"), {"duration": "Duration (h:mm)"}, [1260, 3840]),
        ("Duration", ("00:21", "75:04"), {"duration_unit": "s"}, [21, 4504]),
        ("Duration", ("1h 2m 3s", "1m30.5s"), {}, [3723, 90.5]),
        ("Duration", ("PT1M30S", "P1DT1H"), {}, [90, 90_000]),
    ],
)
def test_durations_as_clocks_and_sums(name, cells, options, seconds):
    assert [job[1] for job in jobs_in(f"at,{name}\n0,{cells[0]}\n1,{cells[1]}\n", **options)] == seconds


def test_a_short_clock_that_could_be_either_is_asked_about():
    with pytest.raises(SpecError, match=r"^duration_unit: .*minutes and seconds, or hours and minutes"):
        read("at,duration\n0,01:30\n")


def test_the_steps_of_a_slurm_job_are_no_jobs():
    times = "2026-01-15T19:00:00|2026-01-15T19:00:00"
    rows = [f"{job}|{times}|00:10:00|COMPLETED" for job in ("71", "71.batch", "71.0", "72_1", "72_1.extern")]
    rows += [f"73|{times}|00:00:05|CANCELLED by 1000", "74|2026-01-15T19:00:00|Unknown||PENDING"]
    _, report = read("\n".join(["JobID|Submit|Start|Elapsed|State", *rows]))
    assert (report.jobs, report.skipped, "Unfamiliar" in str(report.notes)) == (4, 0, False)


def test_a_file_with_no_header_is_parted_where_its_figures_are():
    text = "1|cpu=4,mem=8G|2026-01-15T19:00:00|00:02:00|COMPLETED\n2|cpu=2,mem=4G|2026-01-15T19:05:00|00:01:00|FAILED\n"
    with pytest.raises(SpecError, match=r'"column 5" \(the file has no header\)'):
        read(text)
    for options in {}, {"separator": "pipe"}:
        assert jobs_in(text, arrival="3", duration="4", status="column 5", **options) == [
            (0, 120, "", 0),
            (300, 60, "", 1),
        ]


def test_counts_for_each_interval_become_jobs():
    rows = [
        f"{T + 300 * step},{queue},{count}\n" for step in range(4) for queue, count in (("a", 100 * step), ("b", 50))
    ]
    trace, _ = read(text := "timestamp,queue,count\n" + "".join(rows))
    assert trace.counts(300, 4).sum() == len(trace) == 800
    assert dict(zip(trace.types, trace.sum_by_type(), strict=True)) == {"a": 600, "b": 200}
    assert len(set(trace.at_us)) == 800
    assert read(text, count="none")[1].jobs == 8


def test_a_count_may_be_of_something_else():
    assert read("at,duration,count\n0,1,50\n60,1,70\n")[1].jobs == 2
    with pytest.raises(SpecError, match=r'^count: "count" may count'):
        read("at,count\n0.3,50\n1.9,70\n7.2,1\n")


def sidekiq(seconds, text, pid=7, prefix=""):
    return f"{prefix}INFO 2025-03-14T10:00:{seconds:02}.000Z pid={pid} tid=x{text}\n"


def test_a_job_that_sidekiq_pushed_back_did_not_fail():
    lines = [sidekiq(0, f" jid={job} class=A: start", pid) for job, pid in (("a", 7), ("b", 8))]
    lines += [sidekiq(5, ": Terminating 1 busy threads")]
    lines += [sidekiq(5, f" jid={job} class=A elapsed=5: fail", pid) for job, pid in (("a", 7), ("b", 8))]
    trace, _ = read("".join(lines))
    assert [each[2] for each in attempts_of(trace)] == [Outcome.INTERRUPTED, Outcome.ERROR]
    assert jobs_of(trace) == [(0, None, "A", 0), (0, 5, "A", 1)]


@pytest.mark.parametrize(
    "prefix", ["2025-03-14T11:11:11.000000+00:00 app[worker.1]: ", "Mar 14 11:11:11 box sidekiq[7]: ", "jobs-1  | "]
)
def test_a_log_may_have_a_prefix(prefix):
    text = sidekiq(0, " jid=a class=A: start", prefix=prefix) + sidekiq(9, " jid=b class=A: start", prefix=prefix)
    assert read(text)[1].span == 9
    start = {"source": "oban", "event": "job:start", "id": 1, "worker": "A", "system_time": T * 10**9, "args": {}}
    stop = {"source": "oban", "event": "job:stop", "id": 1, "worker": "A", "duration": 10**6, "state": "success"}
    text = "".join(f"\n{prefix}[info] {line}\n" for line in ("Running {it}", json.dumps(start), json.dumps(stop)))
    assert (jobs_in(text), read(text)[1].skipped) == ([(0, 1, "A", 0)], 0)


def test_on_heroku_the_time_is_in_the_prefix():
    line = "2025-03-14T10:00:0{}.000000+00:00 app[worker.{}]: INFO pid=2 tid=x jid={} class=A: start\n"
    trace, report = read(line.format(0, 1, "a") + line.format(4, 2, "b"))
    assert (report.span, len(set(named(trace.history.attempts.worker)))) == (4, 2)


BULLMQ = {"name": "a", "timestamp": T * 1000, "processedOn": T * 1000, "finishedOn": T * 1000 + 5, "attemptsStarted": 3}
RQ = {
    "origin": "q",
    "description": "jobs.send('x')",
    "created_at": T,
    "enqueued_at": T + 5,
    "started_at": T + 6,
    "ended_at": T + 7,
}


def test_a_job_that_bullmq_postponed_did_not_fail():
    jobs = [BULLMQ | {"state": state, "attemptsMade": 1} for state in ("completed", "failed", "waiting")]
    assert [job[3] for job in jobs_in(json_lines(jobs))] == [0, 1, 1]
    assert "Export attemptsMade" in str(read(json_lines([BULLMQ | {"state": "completed"}]))[1].notes)


def test_a_job_that_rq_retried_arrives_when_it_was_created():
    trace, report = read(json_lines([RQ | {"status": "finished", "retries_left": 1}, RQ | {"status": "failed"}]))
    assert jobs_of(trace) == [(0, 1, "jobs.send", 0), (5, 1, "jobs.send", 1)]
    assert "cannot show the attempts" in str(report.notes)


OBAN = {
    "worker": "A",
    "state": "discarded",
    "attempt": 1,
    "inserted_at": T,
    "scheduled_at": T + 9,
    "attempted_at": T + 9,
}
SYSTEMS = {
    "table": "created_at,started_at,finished_at,failed_at,elapsed,state,No. of retries,queue,job_id\n"
    "0,5,7,6,2,done,1,a,1\n1,2,,3,1,failed,0,b,2\n",
    "recording": recording(event("sent", "a", 0, name="x"), event("started", "a", 1), event("failed", "a", 2)),
    "Flower": json_lines(
        [{"uuid": "a", "state": "FAILURE", "sent": None, "received": T, "started": T, "failed": T + 1, "retries": 2}]
        * 2
    ),
    "django-celery-results": f"task_id,status,date_created,date_done\na,FAILURE,{T},{T + 1}\n",
    "Sidekiq": sidekiq(0, " jid=a class=A: start") + sidekiq(1, " jid=a class=A elapsed=1: fail"),
    "BullMQ": json_lines(
        [BULLMQ | {"state": "failed", "attemptsMade": 2, "opts": {"delay": delay}} for delay in (0, -1, 0)]
    ),
    "RQ": json_lines([RQ | {"status": "failed"}, RQ | {"status": "failed", "retries_left": 0}]),
    "Oban": json_lines(
        [
            OBAN | {"completed_at": None, "discarded_at": T + 10},
            OBAN | {"attempt": 2, "state": "completed", "completed_at": T + 12},
        ]
    ),
    "Oban log": json_lines(
        {"source": "oban", "id": 1, "worker": "A"} | line
        for line in (
            {"event": "job:start", "system_time": T * 10**9},
            {"event": "job:exception", "state": "discard", "duration": 9},
        )
    ),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_choosing_a_column_that_was_chosen_already_changes_nothing(system):
    trace, report = read(SYSTEMS[system])
    choices = [{role: names[0]} for role, names in report.columns.items() if role in CHOSEN_ROLES]
    choices += [{"attempts": report.columns[role][0]} for role in ("retries", "ended") if role in report.columns]
    for options in *choices, {role: name for each in choices for role, name in each.items()}:
        again, its_report = read(SYSTEMS[system], **options)
        assert (jobs_of(again), attempts_of(again), its_report) == (jobs_of(trace), attempts_of(trace), report)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_status_of_every_format_can_be_left_unread(system):
    before, after = read(SYSTEMS[system])[1], read(SYSTEMS[system], status="none")[1]
    assert (before.failed > 0, after.failed, after.jobs) == (True, 0, before.jobs)


def test_the_figures_of_a_trace_in_whole_seconds_are_its_own():
    _, report = read("start,end\n" + "".join(f"{T + job},{T + job + (job % 5 == 0)}\n" for job in range(200)))
    assert (report.duration_mean, report.duration_p95) == (0.2, 1)


def test_counts_for_whole_days():
    trace, _ = read("date,jobs\n2026-03-16,1000\n2026-03-17,2000\n")
    assert (len(trace), round(trace.last_arrival / 3600)) == (3000, 48)


def test_the_beginning_of_a_compressed_file_can_be_previewed():
    saved = gzip.compress(("at\n" + "".join(f"{job}\n" for job in range(100_000))).encode())
    table = open_table(saved[: len(saved) // 2], TraceMapping(), is_cut=True)
    times = next(table.batches(["at"], {}))["at"].cast(int).to_list()
    assert (len(times) > 30_000, times) == (True, list(range(len(times))))


def test_a_parquet_file_has_a_text():
    assert read_text(SAVED["Parquet of text"]) == CLEAN
