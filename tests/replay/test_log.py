import csv

from engine import replay
from engine.replay import log
from tests.replay.running import S, examples, listed, replay_of, whole_log


def test_the_csv_spells_out_every_event_and_keeps_names_as_text():
    scenario = {"trace": [{"at": 0.5, "duration": 1, "failures": 1, "type": "=a,b"}], "pools": [{"name": "@home"}]}
    assert replay.log_csv(replay_of(scenario)).splitlines()[:8] == [
        "event,time,what,job,type,pool,worker,dependency,detail",
        '0,0.500000,arrived,0,"\'=a,b",,,,',
        '1,0.500000,ready,0,"\'=a,b",,,,',
        "2,0.500000,delivered,0,\"'=a,b\",'@home,0,,",
        "3,0.500000,started,0,\"'=a,b\",'@home,0,,0",
        "4,1.500000,ended,0,\"'=a,b\",'@home,0,,error",
        "5,1.500000,backing_off,0,\"'=a,b\",'@home,0,,2.500000",
        "6,1.500000,released,0,\"'=a,b\",'@home,0,,",
    ]


def test_parts_join_up_to_the_whole_log(monkeypatch):
    monkeypatch.setattr(log, "LOG_PART", 20_000)
    run = examples("six-faults")[1]
    whole = whole_log(run)
    assert replay.count_events(run) == len(whole) > 40_000
    rows = [row for part in (0, 1) for row in csv.DictReader(replay.log_csv(run, part).splitlines())]
    assert [int(row["event"]) for row in rows] == list(range(40_000))
    assert [round(float(row["time"]) * S) for row in rows] == whole["time_us"][:40_000].tolist()


def test_a_page_starts_at_a_number_or_a_moment():
    run = replay_of(listed(*[(2 * job, 1) for job in range(20)]))
    page = replay.log_page(run, from_us=3 * S + 1)
    assert (page["first"], page["has_more"]) == (14, True)
    assert page["events"][0] == {
        "number": 14,
        "what": "arrived",
        "time_us": 4 * S,
        "job": 2,
        "text": "arrived",
        "tone": "",
    }
    last = replay.log_page(run, first=139)
    assert ([event["text"] for event in last["events"]], last["has_more"]) == (["left worker 0"], False)
