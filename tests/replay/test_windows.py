import json

import pytest

from engine import gallery, replay
from engine.kernel.codes import Logged
from engine.replay.windows import EVEN_FRAMES, STEPS
from tests.replay.running import S, examples, listed, replay_of, whole_log


def counts(**given):
    return dict.fromkeys(("ready", "waiting", "taken", "done", "dead", "dropped"), 0) | given


def test_a_moment_tells_where_each_job_is():
    run = replay_of(listed((0, 1, 9), (0, 2), (0, 2)), retry={"max_attempts": 2, "base": 10})
    assert replay.moment(run, S - 1)["totals"] == counts(taken=1, ready=2)
    assert replay.moment(run, S)["totals"] == counts(waiting=1, taken=1, ready=1)
    assert replay.moment(run, 12 * S)["totals"] == counts(done=2, dead=1)
    assert replay.moment(run, 0)["totals"] == counts(taken=1, ready=2)


def test_a_moment_tells_what_each_worker_does():
    incidents = [{"kind": "partition", "at": 1, "duration": 9, "count": 2}, {"kind": "crash", "at": 2, "count": 1}]
    run = replay_of(listed((0, 20), (0, 20), (0, 20), pools=[{"workers": 5}], incidents=incidents))
    (pool,) = replay.moment(run, 3 * S)["pools"]
    assert [worker["state"] for worker in pool["workers"]] == ["down", "cut_off", "busy", "busy", "idle"]
    assert (pool["busy"], pool["slots"], pool["counts"]["busy"]) == (3, 5, 2)


def test_the_timeline_has_a_bar_for_each_attempt_and_each_sleep():
    run = replay_of(listed((0, 1, 1), (0, 2)), retry={"base": 3, "waits_in": "slot"})
    bars = replay.window(run, 0, 60 * S)["timeline"]["bars"]
    assert [(bar["job"], bar["from_us"] / S, bar["to_us"] / S, bar.get("end")) for bar in bars] == [
        (0, 0, 1, "failed"),
        (0, 1, 4, None),
        (0, 4, 5, "succeeded"),
        (1, 5, 7, "succeeded"),
    ]


@pytest.mark.parametrize("now", [1, 150])
def test_a_batch_is_one_bar_even_if_it_began_before_the_window(now):
    run = replay_of(listed((0, 100), (0, 100), (0, 100)), batch={"size": 3})
    (bar,) = replay.latest(run, now * S, 5 * S)["timeline"]["bars"]
    assert (bar["jobs"], bar["from_us"], bar["to_us"]) == (3, 0, None)


def test_the_latest_window_tells_nothing_of_the_future():
    run = replay_of(listed((0, 1, 1), (5, 1), incidents=[{"kind": "crash", "at": 3}]))
    window = replay.latest(run, 2 * S - 1)
    assert [(time / S, job, text) for time, job, text, _ in window["feed"]] == [
        (0, 0, "arrived"),
        (0, 0, "started on worker 0"),
        (1, 0, "failed on worker 0"),
        (1, 0, "backs off for 1 s"),
    ]
    assert window["incidents"] == []


@pytest.mark.parametrize("name", gallery.names())
def test_windows_agree_with_the_whole_log_and_with_fresh_counts(name):
    for run in examples(name):
        log = whole_log(run)
        at_us = int(log["time_us"][len(log) // 3])
        window = replay.window(run, at_us, at_us + 300 * S)
        json.dumps(window)
        for frame in window["frames"][::40]:
            fresh = replay.moment(run, frame["time_us"])
            assert (frame["queues"], frame["copies"]) == (fresh["queues"], fresh["copies"])
            assert frame["totals"]["ready"] + frame["copies"]["prefetched"] == run.state.run.ready
        times = log["time_us"]
        exact = times[(times >= window["exact_from_us"]) & (times <= window["exact_to_us"])]
        assert window["steps"] == sorted(set(exact.tolist()))

        timeline = window["timeline"]
        shown = {worker["row"] for worker in timeline["workers"]}
        starts = log[(log["what"] == Logged.STARTED) & (times > at_us) & (times <= timeline["to_us"])]
        bars = [bar for bar in timeline["bars"] if bar["from_us"] > at_us and not bar["sleeps"]]
        assert sum(bar["jobs"] for bar in bars) == sum(worker in shown for worker in starts["worker"].tolist())


def test_a_window_stays_small_with_the_most_slots_and_a_huge_instant():
    inject = {"kind": "inject", "at": 1, "count": 150_000}
    job_type = {"duration": {"dist": "exponential", "mean": 1}}
    run = replay_of({"job_types": [job_type], "pools": [{"workers": 100_000}], "incidents": [inject]})
    window = replay.window(run, S, 10 * S)
    assert len(window["frames"]) <= EVEN_FRAMES + 2 * STEPS + 3
    assert len(json.dumps(window)) < 600_000
    frame = next(frame for frame in window["frames"] if frame["time_us"] == S)
    assert frame["totals"]["ready"] + frame["totals"]["done"] == 50_000
    assert frame["pools"][0]["counts"]["busy"] == 100_000


def test_the_timelines_pages_hold_every_worker_once():
    run = replay_of(listed((0, 1), pools=[{"name": "a", "workers": 30}, {"name": "b", "workers": 2}]))
    timelines = [replay.window(run, 0, S, page)["timeline"] for page in range(4)]
    names = [worker["name"] for timeline in timelines for worker in timeline["workers"]]
    assert timelines[0]["pages"] == 3
    assert sorted(names) == sorted([*(f"a worker {number}" for number in range(30)), "b worker 0", "b worker 1"])
