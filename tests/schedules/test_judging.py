import pytest

import engine
from experiments.models import SavedPolicy, ScheduledRun
from experiments.schedules import judging, running
from experiments.schedules.trends import Trends
from tests.schedules.scheduling import change, flags, run, steady


def test_a_broken_requirement_is_flagged_with_its_bound(schedule):
    change(schedule, require="latency_p99 < 8s\n\nlost < 1%")

    assert flags(run(schedule)) == ["today misses latency_p99 < 8s: 10 s."]
    assert flags(run(schedule, steady(5))) == []


def test_a_regression_stays_flagged_until_it_is_mended(schedule):
    run(schedule)
    regression = ["today: between runs 1 and 2, p95 latency rose from 10 s to 12 s."]

    assert flags(run(schedule, steady(12))) == regression
    assert flags(run(schedule)) == regression
    assert flags(run(schedule, steady(10))) == []


def test_an_accepted_run_is_the_new_baseline(schedule):
    run(schedule)
    slower = run(schedule, steady(12))
    run(schedule)

    running.accept(slower)

    assert flags(run(schedule)) == flags(run(schedule, steady(12.1))) == []
    assert flags(run(schedule, steady(20))) == ["today: between runs 5 and 6, p95 latency rose from 12.1 s to 20 s."]


def test_small_steps_are_flagged_once_they_add_up(schedule):
    run(schedule)

    assert flags(run(schedule, steady(10.4))) == []
    assert flags(run(schedule, steady(10.8))) == ["today: between runs 1 and 3, p95 latency rose from 10 s to 10.8 s."]


def test_losing_an_improvement_is_a_regression(schedule):
    run(schedule)

    assert flags(run(schedule, steady(5))) == []
    assert flags(run(schedule, steady(9))) == ["today: between runs 2 and 3, p95 latency rose from 5 s to 9 s."]


def test_more_is_better_for_some_objectives(schedule):
    change(schedule, objective="job.throughput")
    run(schedule)

    assert flags(run(schedule, steady(1))) == []
    assert "throughput of job fell" in flags(run(schedule, steady(30)))[0]


def test_lost_jobs_count_as_a_share_whatever_the_objective(schedule):
    def losing(lost, jobs):
        return {"trace": [{"at": at * 2, "duration": 0.001, "failures": 9 * (at < lost)} for at in range(jobs)]}

    run(schedule, losing(1, 10))

    assert flags(run(schedule, losing(2, 20))) == []
    assert flags(run(schedule, losing(4, 20))) == [
        "today: between runs 2 and 3, jobs lost rose from 10% to 20% of jobs."
    ]
    assert "to nothing that can be measured" in flags(run(schedule, losing(20, 20)))[0]


def test_overload_is_a_regression(schedule):
    change(schedule, objective="lost")
    run(schedule)

    overloaded = steady(3) | {"jobs": 2000, "pools": [{"workers": 1}]}

    assert flags(run(schedule, overloaded)) == ["today: between runs 1 and 2, it became overloaded."]


def test_luck_is_no_regression(schedule):
    noisy = steady({"dist": "exponential", "mean": 1})
    reseeded = [run(schedule, noisy | {"seed": seed}) for seed in range(2, 8)]

    means = [policy["metrics"]["latency_p95"][0] for each in reseeded for policy in each.figures.values()]
    assert max(means[1:]) > 1.05 * means[0]
    assert [flags(each) for each in reseeded] == [[]] * 6


def with_overhead(policy, seconds):
    change(policy, spec={"pools": [{"workers": 100, "overhead": seconds}]})


def test_a_policy_added_later_is_judged_against_its_own_first_run(schedule, user):
    run(schedule)
    with_overhead(SavedPolicy.objects.get(name="today"), 1)
    added = SavedPolicy.objects.create(author=user, name="new")
    change(schedule, policies=schedule.policies | {str(added.pk): added.name})
    run(schedule)

    with_overhead(added, 0.4)
    assert len(flags(run(schedule))) == 1
    with_overhead(added, 0.8)
    assert flags(run(schedule))[1] == "new: between runs 2 and 4, p95 latency rose from 10 s to 10.8 s."


def test_a_new_objective_does_not_clear_a_regression(schedule):
    run(schedule)
    run(schedule, steady(20))
    change(schedule, objective="latency_p99")

    assert flags(run(schedule)) == ["today: between runs 1 and 3, p95 latency rose from 10 s to 20 s."]
    assert flags(run(schedule, steady(10))) == []


def test_luck_at_the_edge_of_capacity_is_no_regression(schedule):
    edge = steady({"dist": "exponential", "mean": 1}, rate=4.06, arrivals="poisson")
    change(schedule, replications=10)
    reseeded = [run(schedule, edge | {"jobs": 2000, "pools": [{"workers": 4}], "seed": seed}) for seed in range(12)]

    assert {policy["overloaded"] for each in reseeded for policy in each.samples.values()} == {True, False}
    assert [flags(each) for each in reseeded] == [[]] * 12


def upgrade(monkeypatch, version):
    """As far as a schedule can tell."""
    monkeypatch.setattr(engine, "ENGINE_VERSION", version)
    monkeypatch.setattr("experiments.models.work.ENGINE_VERSION", version)


def test_a_new_engine_starts_a_new_baseline(schedule, monkeypatch, signed_in):
    run(schedule)
    upgrade(monkeypatch, "98")

    assert flags(run(schedule, steady(20))) == []
    page = signed_in.get(schedule.get_absolute_url()).text
    assert "not checked for regressions" in page
    assert "no clear regression" not in page
    assert flags(run(schedule, steady(20.1))) == []
    assert flags(run(schedule, steady(30))) == ["today: between runs 3 and 4, p95 latency rose from 20.1 s to 30 s."]


def test_a_new_engine_does_not_clear_a_regression(schedule, monkeypatch):
    run(schedule)
    run(schedule, steady(12))
    regression = ["today: between runs 1 and 2, p95 latency rose from 10 s to 12 s." + judging.UNTESTABLE]

    for version in ("98", "99"):
        upgrade(monkeypatch, version)
        assert flags(run(schedule)) == flags(run(schedule)) == regression
    last = run(schedule, steady(12.1))
    assert flags(last) == regression
    running.accept(last)
    assert flags(run(schedule, steady(12.2))) == []


def test_more_lost_workflows_are_a_regression(schedule):
    def chain(**next_type):
        scenario = steady(10, then=[{"type": "next"}])
        return scenario | {"job_types": [*scenario["job_types"], {"name": "next", "duration": 10} | next_type]}

    run(schedule, chain())

    assert "today: between runs 1 and 2, workflows lost rose from none to 100% of workflows." in flags(
        run(schedule, chain(poison_rate=1))
    )
    assert "workflows_lost" in [figure.name for figure in Trends(schedule).watched]


def sampled(values, **more):
    """What a run keeps of a policy whose jobs lost, as shares of 10,000, are `values`."""
    kept = {"stopped": "", "overloaded": False, "backlog": [], "looks": 1, "events": {"lost": 1e-4}}
    return kept | {"metrics": {"lost": [value / 10_000 for value in values]}} | more


def worse(now, then):
    return [text for _, text in judging._worse(now, then, comparisons=3)]


def test_a_few_rare_losses_are_no_regression():
    few, none = [1, 1, 1, 0, 1, 0, 1, 1, 0, 0], sampled([0] * 10)

    assert worse(sampled([2 * each for each in few] * 4), none)
    assert not worse(sampled([1, 1, 1, 0, 1]), none)
    assert not worse(sampled([1, 1]), none)
    assert worse(sampled([1, 1], events={"lost": 0}), none | {"events": {}}) == [
        "jobs lost rose from none to 1 in 10,000 jobs"
    ]


def test_the_looks_of_either_run_widen_the_test():
    now, then = sampled([30, 20, 0, 20, 30, 0, 0, 10, 20, 10]), sampled([0] * 10)

    assert worse(now, then)
    assert not worse(now | {"looks": 4}, then)
    assert not worse(now, then | {"looks": 4})


def test_a_job_counts_as_an_event_only_where_chance_plays_a_part(schedule):
    (fixed,) = run(schedule).samples.values()
    (chancy,) = run(schedule, steady(10, fail_rate=0.1)).samples.values()

    assert (fixed["events"]["lost"], chancy["events"]["lost"], chancy["events"]["latency_p95"]) == (0, 1 / 20, 0)


@pytest.mark.parametrize("counts", [(10, 200), (200, 10), (None, 5)])
def test_runs_with_different_numbers_of_replications_are_compared(schedule, counts):
    def after(replications, mean):
        change(schedule, replications=replications)
        return flags(run(schedule, steady({"dist": "exponential", "mean": mean})))

    assert after(counts[0], 1) == after(counts[1], 1) == []
    assert "p95 latency rose from 2." in after(counts[0], 2)[0]


def test_only_the_runs_that_are_compared_with_keep_all_their_samples(schedule):
    def kept():
        policies = (policy for each in schedule.runs.reverse() for policy in each.samples.values())
        return [max(map(len, (each["backlog"], *each["metrics"].values()))) for each in policies]

    change(schedule, replications=1000)
    for seconds in (10, 9, 8, 8, 12, 12, 12):
        run(schedule, steady(seconds))
    # The baseline, the last that was sound, and the latest.
    assert kept() == [1000, 10, 10, 1000, 10, 10, 1000]

    running.accept(schedule.runs.first())
    for seconds in (12, 12, 12):
        run(schedule, steady(seconds))
    assert kept()[3:] == [10, 10, 10, 1000, 10, 1000, 1000]


def test_a_run_stored_before_there_were_rounds_opens_and_is_compared_with(schedule, signed_in):
    change(schedule, require="latency_p95 < 30s")
    first = run(schedule)
    for reference, samples in first.samples.items():
        del samples["looks"], samples["events"], first.figures[reference]["replications"]
    ScheduledRun.objects.update(samples=first.samples, figures=first.figures, outcomes=[])

    assert "Every policy meets the requirements" in signed_in.get(schedule.get_absolute_url()).text
    assert flags(run(schedule)) == []
    assert "rose from 10 s to 12 s" in flags(run(schedule, steady(12)))[0]
