"""Tables with a row for each attempt."""

import pytest

from engine import SpecError
from tests.traces.files import jobs_in, jobs_of, json_lines, read

ATTEMPTS = [
    ("a", 1, 0, 9, "failed"),
    ("b", 1, 1, 2, "ok"),
    ("c", 1, 2, 1, "failed"),
    ("a", 2, 10, 9, "failed"),
    ("c", 2, 12, 1, "failed"),
    ("a", 3, 30, 4, "ok"),
]
NAMES = ("job_id", "attempt", "enqueued_s", "duration_s", "status")
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ATTEMPTS]


def table(records, *left_out):
    names = [name for name in records[0] if name not in left_out]
    return "\n".join(",".join(map(str, row)) for row in [names, *([each[n] for n in names] for each in records)])


SPELLINGS = {
    "numbered": table(RECORDS),
    "unnumbered": table(RECORDS, "attempt"),
    "newest first": table(RECORDS[::-1]),
    "from zero": table([each | {"attempt": each["attempt"] - 1} for each in RECORDS]),
    "long numbers for ids": table([each | {"job_id": 2**60 + ord(each["job_id"])} for each in RECORDS]),
    "beside a key of the row": table([{"id": row} | each for row, each in enumerate(RECORDS)]),
    "one arrival": table([each | {"enqueued_s": "abc".index(each["job_id"])} for each in RECORDS[::-1]], "attempt"),
    "JSON Lines": json_lines(RECORDS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_attempts_of_a_job_are_one_job(spelling):
    trace, report = read(SPELLINGS[spelling])
    assert jobs_of(trace) == [(0, 4, "", 2), (1, 2, "", 0), (2, 1, "", 2)]
    assert (trace.failed.tolist(), report.skipped) == ([False, False, True], 0)
    assert [note.option for note in report.notes] == ["attempts"]


def test_rows_can_be_kept_apart():
    assert [job[3] for job in jobs_in(table(RECORDS), attempts="none")] == [1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "id,at,status\n7,0,ok\n7,1,ok\n7,2,failed\n7,3,ok\n",
        "id,start,end,status\n7,0,50,failed\n7,1,50,failed\n7,2,50,failed\n7,3,50,ok\n",
        "id,at,attempts,status\n7,0,1,failed\n7,1,1,failed\n7,2,1,failed\n7,3,1,ok\n",
        "task_id,at,try_number,status\netl,0,1,ok\netl,1,2,ok\netl,2,1,ok\netl,3,1,ok\n",
    ],
    ids=["a schedule", "side by side", "first attempts", "counts of whole jobs"],
)
def test_an_id_that_jobs_share_joins_none(text):
    _, report = read(text)
    assert report.jobs == 4
    assert "repeats in 3 rows" in str(report.notes)


def test_attempts_with_no_id_are_refused():
    text = "at,attempt,status\n" + "0,1,failed\n5,2,ok\n6,1,ok\n" * 30
    with pytest.raises(SpecError, match=r'^attempts: .*"job_id"'):
        read(text)
    assert read(text, attempts="attempt")[1].jobs == 90
