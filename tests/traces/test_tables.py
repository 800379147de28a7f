"""CSV and JSON with any columns, as people save them."""

import csv
import gzip
import io
import json

import pytest

from engine import SpecError
from tests.traces.files import CLEAN, CLEAN_JOBS, jobs_in, jobs_of, json_lines, read, skipped_in

HEADER, *ROWS = CLEAN.splitlines()
RECORDS = [row | {"duration": float(row["duration"])} for row in csv.DictReader(io.StringIO(CLEAN))]


def table(header="created_at,duration", times=("0", "7", "90"), durations=("1.25", "1230.5", "0.75"), separator=","):
    rows = zip(times, durations, ("mail", "report", "mail"), ("ok", "failed", "ok"), strict=True)
    return "\n".join(map(separator.join, [[*header.split(","), "type", "status"], *rows]))


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1230", "1.230"),
    "thousands commas": CLEAN.replace("1230.5", '"1,230.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "padded and quoted": CLEAN.replace("1230.5", '"1,230.5"').replace(",", ", ").replace("1, 230", "1,230"),
    "title": 'Jobs of the "main" queue, March\nDate,2025-03-15\n\n' + CLEAN,
    "empty rows": "\n".join([HEADER, "", ROWS[0], "   ", ROWS[1], ",,,,", ROWS[2], "", ""]),
    "letter case": CLEAN.replace(HEADER, "ID,Type,Created At ,DURATION,Status").replace("failed", "FAILED"),
    "unsorted": "\n".join([HEADER, *reversed(ROWS)]),
    "no zone": CLEAN.replace("Z", "").replace("T1", " 1"),
    "zones": CLEAN.replace("10:00:07Z", "15:30:07+05:30").replace("T10:01:30Z", " 05:01:30-05"),
    "Rails": CLEAN.replace("Z", " UTC").replace("T1", " 1"),
    "day first": CLEAN.replace("2025-03-14T", "14.03.2025 ").replace("Z", ""),
    "month first": CLEAN.replace("2025-03-14T", "3/14/25 ").replace("Z", " AM"),
    "month names": CLEAN.replace("2025-03-14T", '"Mar 14, 2025 @ ').replace("Z", '.000"'),
    "date and time apart": CLEAN.replace("created_at", "Date,Time").replace("14T", "14,"),
    "epoch seconds": table(times=("1741946400", "1741946407.0", "1741946490")),
    "epoch seconds and milliseconds": table(times=("1741946400000", "1741946407", "1741946490000")),
    "epoch nanoseconds": table(times=("1741946400000000000", "1741946407000000000", "1741946490000000000")),
    "units in the header": table("Arrival (ms),runTimeMs", ("0", "7000", "90000"), ("1250", "1230500", "750")),
    "a row of units": table(durations=("1250", "1230500", "750")).replace("status\n", "status\n,ms,,\n"),
    "units in the cells": table(durations=("1250 ms", "00:20:30.5", "0.75s")),
    "JSON Lines": json_lines(RECORDS),
    "JSON Lines, nested": json_lines({"job": record, "args": {"type": "secret"}} for record in RECORDS),
    "JSON Lines with NaN": json_lines(record | {"args": [float("nan")]} for record in RECORDS),
    "Celery's names by chance": CLEAN.replace("id,type,created_at", "uuid,type,timestamp"),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON under a key": json.dumps({"count": 3, "jobs": RECORDS}),
    "JSON with a record a line": '{"jobs": [\n' + ",\n".join(map(json.dumps, RECORDS)) + "\n]}",
    "JSON by id": json.dumps({record["id"]: record for record in RECORDS}, indent=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(spelling):
    trace, report = read(SPELLINGS[spelling])
    assert jobs_of(trace) == CLEAN_JOBS
    assert (report.jobs, report.span, report.failed, report.skipped) == (3, 90, 1, 0)
    assert report.duration_mean == pytest.approx(1232.5 / 3)


@pytest.mark.parametrize(
    ("text", "option", "answer", "second_job"),
    [
        ("timestamp\n0\n1265999\n", "time_unit", "ms", (1265.999, None)),
        ("created,duration\n45730.5,1\n45730.75,2\n", "time_unit", "d", (21_600, 2)),
        ("created,duration\n1741946400000,250\n1741946401000,900\n", "duration_unit", "ms", (1, 0.9)),
        ("created\n01/02/2025 10:00\n01/03/2025 10:00\n", "date_order", "mdy", (86_400, None)),
        ('arrival,duration\n0,"1,234"\n1,"2,500"\n', "decimal", "comma", (1, 2.5)),
        ("arrival,status\n0,0\n1,1\n", "failed", "1", (1, None)),
        ("start,time\n2025-03-14 10:00,0.3\n2025-03-14 10:01,2\n", "arrival", "none", (60, None)),
        ("start,end,elapsed_s\n0,1,60\n5,7,120\n", "duration", "none", (5, 2)),
        ("start,end,elapsed_s\n0,1,60\n5,7,120\n", "duration", "elapsed_s", (5, 120)),
        ("when,duration\n0,1\n5,2\n", "arrival", "When", (5, 2)),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(text, option, answer, second_job):
    with pytest.raises(SpecError) as refused:
        read(text)
    assert refused.value.problems[0].field == option
    assert jobs_in(text, **{option: answer})[1][:2] == second_job


def test_columns_of_any_name_can_be_mapped():
    text = "Report\nq,b,e,o,k\n1000,2000,2500,kaput,x\n3000,3000,7000,fine,y\n"
    mapping = {"arrival": "q", "start": "b", "end": "e", "status": "o", "type": "k"}
    assert jobs_in(text, **mapping, time_unit="ms", failed="Kaput") == [(0, 0.5, "x", 1), (2, 4, "y", 0)]


def test_a_file_with_no_header_has_numbered_columns():
    assert jobs_in("0,1.5\n2,3\n", arrival="column 1", duration="column 2") == [(0, 1.5, "", 0), (2, 3, "", 0)]


def test_a_column_can_be_left_unread():
    assert jobs_in(CLEAN, type="none", status="none")[1] == (7, 1230.5, "", 0)


def test_end_minus_start_tells_the_unit_of_a_duration():
    text = "started,finished,duration\n2025-03-14 10:00:00,2025-03-14 10:00:02,2040\n"
    assert jobs_in(text) == [(0, 2.04, "", 0)]


def test_the_time_from_arrival_to_end_is_not_taken_for_a_duration():
    trace, report = read("created_at,finished_at\n0,50\n")
    assert jobs_of(trace) == [(0, None, "", 0)]
    assert "start" in [note.option for note in report.notes]


def test_unusable_rows_are_counted_with_their_lines():
    rows = ['0,1,"two\nlines"', "", "soon,1,", "2,-4,", "3,about 5,", ",1,", "5,1,5,x", "6,n/a,", ",,only a note"]
    trace, report = read("\n".join(["Title", "arrival,duration,note", *rows]))
    assert jobs_of(trace) == [(0, 1, "", 0), (6, None, "", 0)]
    assert skipped_in(report) == [
        (6, 'has no readable time in "arrival"'),
        (7, 'has no readable duration in "duration"'),
        (8, 'has no readable duration in "duration"'),
        (9, "has no arrival time"),
        (10, "has more fields than the header"),
        (12, "has no arrival time"),
    ]
    assert (report.skipped, report.without_duration) == (6, 1)


def test_broken_json_lines_are_counted_with_their_lines():
    _, report = read('{"at": 0}\n\n{"at": 1}\noops\n{"at": [2]}\n{"at": 3}\n{"at": 4')
    assert report.jobs == 3
    assert [line for line, _ in skipped_in(report)] == [4, 5, 7]


def test_a_json_document_counts_records():
    _, report = read('[{"at": 0}, null, {"at": {"a": 1}}, {"at": 3}]')
    assert (report.jobs, report.line_word, [line for line, _ in skipped_in(report)]) == (2, "record", [2, 3])


def test_all_skipped_rows_are_counted_though_few_are_listed():
    _, report = read("at\n" + "1\n" * 600 + "x\n" * 500)
    assert (report.jobs, report.skipped, len(report.skipped_rows)) == (600, 500, 100)


def test_a_stray_decimal_comma_does_not_change_the_other_rows():
    trace, report = read('at,duration\n0,1.250\n1,0.125\n2,0.5\n3,"1,5"\n')
    assert ([job[1] for job in jobs_of(trace)], report.skipped) == ([1.25, 0.125, 0.5], 1)


def test_a_stray_quotation_mark_loses_no_row():
    assert [job[2] for job in jobs_in('at,type\n0,5" disk\n1,b\n2,3" disk\n')] == ['5" disk', "b", '3" disk']


@pytest.mark.parametrize(
    ("column", "values", "failures"),
    [
        ("status", ("200", "503", ""), [0, 1, 0]),
        ("success", ("true", "false", "1"), [0, 1, 0]),
        ("failed", ("0", "1", "no"), [0, 1, 0]),
        ("exit_code", ("0", "137", "0"), [0, 1, 0]),
        ("error", ("", "Timeout after 30 s", "null"), [0, 1, 0]),
        ("attempts", ("1", "3", "0"), [0, 2, 0]),
        ("retries", ("0", "3", ""), [0, 3, 0]),
    ],
)
def test_the_ways_to_record_failures(column, values, failures):
    text = f"at,{column}\n" + "".join(f"{at},{value}\n" for at, value in enumerate(values))
    assert [job[3] for job in jobs_in(text)] == failures


@pytest.mark.parametrize(
    ("columns", "rows", "failures", "failed"),
    [
        ("status,conclusion", ("completed,success", "completed,failure"), [0, 1], 1),
        ("state,exit_code", ("done,0", "done,1"), [0, 1], 1),
        ("status,result", ("completed,404", "completed,failed"), [0, 1], 1),
        ("status,error.message", ("done,", "done,Boom"), [0, 1], 1),
        ("error_message", ("", "Boom"), [0, 1], 1),
        ("status,attempts,error", ("done,2,was down", "done,1,Boom"), [1, 1], 1),
        ("completed_at,failed_at", ("5,", ",6", "9,7"), [0, 1, 1], 1),
        ("finished_at,failed_at", ("5,", "6,6"), [0, 1], 1),
    ],
)
def test_a_failure_in_any_column_counts(columns, rows, failures, failed):
    trace, report = read(f"at,{columns}\n" + "".join(f"{at},{row}\n" for at, row in enumerate(rows)))
    assert (trace.failures.tolist(), report.failed) == (failures, failed)


def test_a_named_status_is_the_only_one():
    assert read("at,state,exit_code,failed_at\n0,done,1,4\n", status="state")[1].failed == 0


def test_a_duration_that_includes_the_wait_gives_way_to_end_minus_start():
    trace, report = read("arrival,start,end,elapsed_s\n0,60,61,61\n2,2,4,2\n3,4,7,4\n")
    assert [job[1] for job in jobs_of(trace)] == [1, 2, 3]
    assert "includes the wait" in str(report.notes)


def test_an_unfamiliar_status_is_pointed_out():
    _, report = read("at,duration_s,status\n0,1,ok\n1,1,kaput\n")
    assert [(note.option, "kaput" in note.message) for note in report.notes] == [("failed", True)]


def test_a_column_of_unique_names_is_no_job_type():
    text = "at,name\n" + "".join(f"{job},job {job}\n" for job in range(1500))
    assert read(text)[1].job_types == 1
    with pytest.raises(SpecError, match="the limit is 1,000 job types"):
        read(text, type="name")


def test_spellings_of_one_type_are_one_type():
    assert read("at,type\n0,CAFÉ\n0,café\n1, cafe\u0301 \n2,café\n3,\x1b[1mcafé\x1b[0m\n")[0].types == ("café",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (HEADER, "no job"),
        (CLEAN.encode("utf-16-le"), "no byte-order mark"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (b"PK\x03\x04", "spreadsheet"),
        ('[{"at": 1}, {"at": ', "not valid JSON"),
        ('// jobs\n[\n{"at": 1,\n"a": 2}]', "not valid JSON"),
        ("[]", "no list of jobs"),
        ('at,type\n0,a\n1,"b\n2,c\n', "line 3 has a quotation mark"),
        ("at\nsoon\n", 'line 2 has no readable time in "at"'),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(SpecError, match=cause):
        read(content)


@pytest.mark.parametrize("text", [CLEAN, json_lines(RECORDS)])
def test_an_unknown_column_names_the_nearest(text):
    with pytest.raises(SpecError, match='duration: unknown column "duraton"; did you mean "duration"'):
        read(text, duration="duraton")


@pytest.mark.parametrize(
    ("cell", "duration"), [("500 ms", 0.5), ('"1,234.5"', 1234.5), (" 2 ", 2), ("NaN", None), ("n/a", None)]
)
def test_an_unusual_number_far_down_a_plain_file(cell, duration):
    jobs = jobs_in("at,duration,type\n" + "0,1.5,a\n" * 20_000 + f"1,{cell},b\n")
    assert (len(jobs), jobs[0], jobs[-1]) == (20_001, (0, 1.5, "a", 0), (1, duration, "b", 0))
