"""Whatever mechanisms a run mixes, its views agree with one another and with its figures."""

import json
import os
from collections import Counter

import pytest

from engine import replay
from engine.metrics import COLUMN
from engine.replay import JobQuery
from engine.runner.arrays import view
from tests.engine.random_specs import mixed_case
from tests.replay.running import replay_of

SEEDS = range(int(os.environ.get("QUEUELAB_TEST_SEEDS", 40)))


def run_of(seed):
    scenario, policy = mixed_case(seed, jobs=25)
    return replay_of(scenario | {"warmup": 0}, **policy)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_stories_add_up_to_the_figures(seed):
    run = run_of(seed)
    figures = run.figures()
    stories = [replay.story(run, job) for job in range(replay.job_table(run, JobQuery())["total"])]
    told = Counter(story["outcome"] for story in stories)
    for story in stories:
        attempts = [step for step in story["steps"] if "duplicate" in step]
        told.update(attempts=len(attempts), duplicates=sum(step["duplicate"] for step in attempts))
        if "budget" in story["ending"]:
            assert any(rules.retry.budget for rules in run.setup.rules)
    if not any(story["untold"] for story in stories):
        for name in ("done", "dead", "dropped", "unfinished", "attempts", "duplicates"):
            assert told[name] == figures[COLUMN[name]], name
        duplicated = sum(any(step.get("duplicate") for step in story["steps"]) for story in stories)
        assert replay.job_table(run, JobQuery("duplicated"))["total"] == duplicated


@pytest.mark.parametrize("seed", SEEDS)
def test_frames_agree_with_fresh_counts_and_with_the_timeline(seed):
    run = run_of(seed)
    outline = replay.outline(run)
    window = replay.window(run, outline["busy_us"] // 3, outline["busy_us"])
    json.dumps([outline, window, replay.log_page(run), replay.log_csv(run)])
    timeline = window["timeline"]
    for frame in window["frames"][::5]:
        now = frame["time_us"]
        assert frame["queues"] == replay.moment(run, now)["queues"]
        if timeline["from_us"] is None and now <= timeline["to_us"] and not timeline["left_out"]:
            going = [
                bar
                for bar in timeline["bars"]
                if bar["from_us"] <= now and (bar["to_us"] is None or now < bar["to_us"])
            ]
            shown = {worker["row"] for worker in timeline["workers"]}
            assert len(going) == view(run.state.workers)["busy"][list(shown)].sum(), now
