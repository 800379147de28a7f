"""A saved sandbox has the jobs that came from outside, and no others."""

import pytest
from django.urls import reverse

import engine
from experiments.models import SavedScenario
from experiments.traces import library
from tests.sandbox.driving import spec
from tests.sandbox.test_mechanisms import assert_its_scenario_repeats_it

ROWS = [{"at": 0, "duration": 1}, {"at": 10, "duration": 1}, {"at": 20, "duration": 1, "type": "late"}]


@pytest.fixture
def saved(signed_in):
    """`saved(box)` saves it, and gives the scenario."""

    def save(box):
        signed_in.post(reverse("sandbox-save", args=[box.id]), {"name": "Saved"})
        return SavedScenario.objects.get().definition

    return save


def figures(scenario, **policy):
    experiment = engine.parse(engine.Experiment, {"replications": 1, **spec(scenario, **policy)})
    metrics = engine.run(experiment).cells[0].metrics
    return metrics["jobs"], metrics["lost"]


def test_a_policy_that_loses_nothing_is_not_given_the_dead_letters_again(new_sandbox, wait, saved):
    box = new_sandbox(spec({"trace": [{"at": 0, "duration": 1, "failures": 1}] * 3}, retry={"max_attempts": 1}))
    wait(5)
    box.answer("POST", "/dead-letters/send-back", {})
    wait(5)

    scenario = saved(box)

    assert figures(scenario, retry={"max_attempts": 2}) == (3, 0)
    assert figures(scenario, retry={"max_attempts": 1}) == (3, 3)
    assert_its_scenario_repeats_it(box)


def test_actions_still_name_their_jobs_without_those_that_were_sent_back(new_sandbox, saved):
    box = new_sandbox(spec({"pools": [{"workers": 3}]}, retry={"max_attempts": 1}))
    box.incident("cancel", job=box.send(duration=60))
    [again] = box.answer("POST", "/dead-letters/send-back", {})["jobs"]
    last = box.send(duration=60)
    box.incident("cancel", job=again["id"])
    box.incident("cancel", job=last)

    scenario = saved(box)

    assert [each.job for each in scenario.incidents if each.kind == "cancel"] == [0, 1]
    assert figures(scenario, retry={"max_attempts": 1}) == (2, 2)


@pytest.mark.parametrize("is_uploaded", [False, True])
@pytest.mark.parametrize(("load", "seconds", "jobs"), [(1, 9, 1), (1, 10, 2), (2, 6, 2), (0.5, 19, 1), (1, 30, 3)])
def test_only_the_traced_jobs_that_have_arrived_are_saved(
    new_sandbox, user, wait, saved, is_uploaded, load, seconds, jobs
):
    upload = library.add(user, b"at,duration,type\n0,1,job\n10,1,job\n20,1,late\n", "Mine", library.Upload())
    trace = {"id": str(upload.pk)} if is_uploaded else ROWS
    box = new_sandbox(spec({"trace": trace, "load": load}, types={"late": {"timeout": 5}}))
    wait(seconds)

    assert box.get()["jobs"] == jobs
    assert figures(saved(box)) == (jobs, 0)
    assert_its_scenario_repeats_it(box)


def test_a_trace_that_has_not_begun_is_left_out(new_sandbox, user, wait, saved):
    upload = library.add(user, b"at,duration,type\n0,1,a\n10,1,b\n", "Mine", library.Upload())
    box = new_sandbox(spec({"trace": {"id": str(upload.pk), "skip": 1}}))
    box.send(type="b")
    wait(5)

    assert figures(saved(box)) == (1, 0)


def test_scripted_incidents_that_are_still_to_come_are_left_out(new_sandbox, wait, saved):
    injects = [{"kind": "inject", "at": 1, "count": 2}, {"kind": "inject", "at": 60, "count": 50}]
    box = new_sandbox(spec({"incidents": injects}))
    wait(5)

    assert figures(saved(box)) == (2, 0)
