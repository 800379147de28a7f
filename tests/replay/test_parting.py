import os

import pytest

import engine
from engine import gallery, replay
from engine.metrics import METRICS
from engine.spec.goals import parse_figure
from tests.engine.random_specs import mixed_case
from tests.replay.running import S, listed, replay_of

STEADY = {"rate": 4, "duration": {"dist": "exponential", "mean": 0.9}}


def parting(*runs, job_type="", **focus):
    outlines = [replay.outline(run, job_type) for run in runs]
    return replay.parting(outlines, lambda *span: [replay.course(run, *span, job_type) for run in runs], **focus)


@pytest.mark.parametrize(
    ("example", "names", "seconds", "measure", "first_sign"),
    [
        ("jitter", ("full jitter", "no jitter"), 60, "lost", "backlog"),
        ("retry-storm", ("breaker", "retry hard"), 300, "lost", "retries"),
        ("noisy-tenant", ("own pool", "shared queue"), 600, "backlog", "backlog"),
        ("six-faults", ("hardened", "retries and a timeout"), 2400, "lost", "retries"),
        ("six-faults", ("hardened", "retries"), 1620, "backlog", "backlog"),
        ("duplicate-jobs", ("unique until it starts", "every copy runs"), 0, "backlog", "backlog"),
        ("backlog", ("more workers", "fifo"), 1800, "backlog", "backlog"),
    ],
)
def test_the_examples_part_where_their_lesson_is(example, names, seconds, measure, first_sign):
    experiment = gallery.example(example)
    runs = {cell.name: replay.Replay(cell.setup) for cell in engine.plan(experiment).cells}
    job_type = parse_figure(experiment.objective).job_type or ""
    for order in (names, names[::-1]):
        found = parting(*map(runs.get, order), job_type=job_type)
        assert (found.time_us / S, found.measure, found.first_sign) == (seconds, measure, first_sign)
        assert order[found.run] == names[1]


def test_jitter_and_a_trickle_of_losses_do_not_hide_an_outage():
    scenario = {
        "duration": "1h",
        "job_types": [STEADY | {"fail_rate": 0.15, "dependency": "api"}],
        "dependencies": [{"name": "api"}],
        "pools": [{"workers": 20}],
        "incidents": [{"kind": "outage", "at": 2000.5, "duration": 200}],
    }
    patient, hasty = ({"max_attempts": 20, "jitter": "full"}, {"max_attempts": 3})
    found = parting(replay_of(scenario, retry=patient), replay_of(scenario, retry=hasty))
    assert (found.time_us, found.measure, found.run, found.phase) == (2000.5 * S, "lost", 1, "begins")


def test_one_loss_in_a_week_is_found_to_within_a_minute():
    scenario = listed((0, 1), (400_000, 1, 1), (604_800, 1))
    found = parting(replay_of(scenario), replay_of(scenario, retry={"max_attempts": 1}))
    assert (found.measure, found.figures) == ("lost", (1, 0))
    assert 0 <= 400_001 * S - found.time_us < 60 * S


def test_a_brief_pile_up_between_two_readings_is_found():
    def run(workers):
        return replay_of(listed((0, 1), *[(400_000, 1)] * 40, (604_800, 1), pools=[{"workers": workers}]))

    assert 0 <= 400_001 * S - parting(run(1), run(40)).time_us < 60 * S


def test_too_few_workers_part_from_the_start():
    runs = (replay_of({"duration": "1h", "job_types": [STEADY], "pools": [{"workers": n}]}) for n in (5, 3))
    found = parting(*runs)
    assert (found.time_us, found.measure, found.run) == (0, "backlog", 1)


def test_a_job_type_has_its_own_moment():
    def run(**policy):
        jobs = [{"at": 100, "duration": 1, "failures": 1, "type": "a"}] * 9
        return replay_of({"trace": [*jobs, {"at": 900, "duration": 1, "failures": 1, "type": "b"}]}, **policy)

    times = [parting(run(), run(retry={"max_attempts": 1}), job_type=name).time_us / S for name in ("", "b")]
    assert times == pytest.approx([101, 901], abs=0.1)


def test_a_missed_requirement_comes_before_the_objective():
    scenario = listed((0, 1), *[(500, 1)] * 40, (1000, 1))
    runs = replay_of(scenario), replay_of(scenario | {"pools": [{"workers": 9}]})
    assert parting(*runs, objective="cost").measure == "workers"
    assert parting(*runs, objective="cost", missed=["wait_p99"]).measure == "backlog"


@pytest.mark.parametrize("scenario", [listed((0, 0)), listed((0, 1)), {"jobs": 500, "job_types": [STEADY]}])
def test_equal_runs_never_part(scenario):
    assert parting(replay_of(scenario), replay_of(scenario)) is None


def test_orders_that_share_a_backlog_never_part_but_have_a_pile_up():
    runs = [replay_of(listed((0, 1), *[(500, 1)] * 90, (1000, 1)), order=order) for order in ("fifo", "lifo")]
    assert parting(*runs) is None
    assert 497 * S < replay.pile_up([replay.outline(run, "") for run in runs]) <= 500 * S


def test_a_course_changes_nothing_in_the_outline_and_does_not_grow_with_the_run():
    for scenario in ({"jobs": 50_000, "job_types": [STEADY]}, listed((0, 1, 1), (0, 1))):
        run = replay_of(scenario, retry={"base": "20d"})
        outline = replay.outline(run, "")
        assert len(outline.pop("course")["times_us"]) < 1000
        assert outline == replay.outline(run)


def test_a_course_is_read_just_before_each_time():
    course = replay.course(replay_of(listed((1, 2), (1, 2))), 0, 200 * S)
    assert course["values"]["backlog"][:7] == [0, 0, 2, 2, 1, 1, 0]
    assert [area / S for area in course["areas"]["backlog"][:7]] == [0, 0, 2, 4, 5, 6, 6]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(int(os.environ.get("QUEUELAB_TEST_SEEDS", 30))))
def test_any_two_runs_part_within_their_time_or_never(seed):
    (scenario, policy), (other_scenario, other_policy) = mixed_case(seed), mixed_case(seed + 1)
    run = replay_of(scenario, **policy)
    setup = run.setup
    assert parting(run, replay.Replay(setup), job_type=setup.resolved.type_names[-1]) is None
    for other in (replay.Replay(setup, 1), replay_of(other_scenario, **other_policy)):
        outlines = [replay.outline(each, "") for each in (run, other)]
        found = parting(run, other, objective=list(METRICS)[seed % len(METRICS)])
        time_us = found.time_us if found else replay.pile_up(outlines) or 0
        assert 0 <= time_us <= max(each["end_us"] for each in outlines)
