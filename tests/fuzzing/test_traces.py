"""A damaged trace is refused, or gives jobs that can be fitted, stored and run."""

import json

import pytest

from engine.fitting.scenario_fit import fit
from tests.fuzzing.odd import NUMERALS, generators, mistyped, spoiled
from tests.fuzzing.test_parsers import refused_or_accepted
from tests.traces.files import CLEAN, json_lines, read
from tests.traces.test_formats import RECORDING

PIECES = [
    text.encode() for text in (*NUMERALS[:19], *NUMERALS[20:], *',;\t"\r\n\0{}[]:', "9999-12-31", "0001", "+25:00")
]
PIECES += [b"\xff", b"\xff\xfe", b"\xef\xbb\xbf"]
EVENTS = [json.loads(line) for line in RECORDING.read_text().splitlines()[:25]]
RECORDS = [{"at": 1.7e9 + at, "duration": "1.5s", "type": "mail", "attempts": 2, "status": "ok"} for at in range(4)]
FILES = {
    "csv": CLEAN,
    "spreadsheet": "queued;started;finished\n14/03/2025 10:00;14/03/2025 10:01;14/03/2025 10:02:30,5\n" * 2,
    "numbers": "at,duration,attempts\n0,1,1\n1.5,2,3\n4,0.5,1\n",
    "attempts": "job_id,attempt,time,start,end,status,error\n"
    + "".join(f"{row // 2},{row % 2},23:59:5{row},23:59:59,00:00:0{row},failed,\n" for row in range(4)),
    "coarse": "created,start,end\n" + "".join(f"{row // 4},{row // 3},{row // 2}\n" for row in range(120)),
    "json": json.dumps(RECORDS),
    "celery": json_lines(EVENTS),
}


def check_whole(content):
    jobs, report = read(content)
    assert report.jobs == len(jobs.at_us)
    assert (jobs.at_us >= 0).all()
    assert jobs.to_bytes()
    assert fit(jobs).model_dump_json()
    assert report.model_dump_json()


@pytest.mark.parametrize("kind", FILES)
def test_damaged_text(kind):
    accepted = []
    for _, chance in generators(8):
        content = mistyped(chance, FILES[kind].encode(), PIECES)
        with refused_or_accepted(content, accepted):
            check_whole(content)
    assert accepted


@pytest.mark.parametrize("records", [RECORDS, EVENTS], ids=["records", "celery"])
def test_odd_values_in_records(records):
    accepted = []
    for seed, chance in generators(10):
        with refused_or_accepted(seed, accepted):
            check_whole(json_lines(spoiled(chance, records)))
    assert accepted
