import pytest

from engine.spec.goals import parse_requirement
from tests.engine.simulating import result, trace

RANDOM = {"jobs": 2000, "job_types": [{"rate": 0.7, "duration": {"dist": "exponential", "mean": 1}}]}
FAULTY = {"jobs": 5000, "job_types": [{"rate": 1, "fail_rate": 0.2, "fault_duration": 10}], "pools": [{"workers": 50}]}
HASTY = {"name": "hasty", "retry": {"curve": "fixed", "max_attempts": 4}}
PATIENT = {"name": "patient", "retry": {"base": 2, "max_attempts": 4}}


def verdict(scenario, *policies, replications=10, **keys):
    return result(scenario, *policies, replications=replications, **keys).verdicts[0]


def speed(name, value):
    return {"name": name, "pools": [{"speed": value}]}


def test_a_clear_lead_wins_and_the_text_says_by_how_much():
    found = verdict(trace((0, 10)), speed("slow", 1), speed("fast", 2), replications=1)
    assert (found.leader, found.winner, found.tied) == ("fast", "fast", [])
    assert found.text.startswith("Use fast: compared with slow, it cuts p95 latency from 10 s to 5 s.")


def test_a_lead_of_one_percent_or_less_is_a_tie():
    found = verdict(trace((0, 10)), speed("slow", 0.5), speed("near", 1), speed("best", 1.005))
    assert (found.leader, found.winner, found.tied) == ("best", None, ["best", "near"])


def test_one_replication_with_chance_has_a_leader_but_no_winner():
    found = verdict(RANDOM, speed("slow", 1), speed("fast", 9), replications=1)
    assert (found.leader, found.winner) == ("fast", None)


def test_policies_that_are_equally_good_seldom_get_a_winner():
    # Different pool names give the weighted draws different luck, and nothing else.
    job_types = [
        {"name": name, "queue": name, "rate": 0.4, "duration": {"dist": "exponential", "mean": 1}} for name in "ab"
    ]
    policies = [{"weights": {"a": 1}, "pools": [{"name": name}]} for name in "xyz"]
    vary = {"scenario.seed": {"from": 1, "to": 200, "steps": 200}}
    found = result({"jobs": 100, "job_types": job_types}, *policies, replications=5, vary=vary, objective="a.wait_mean")
    assert len({each.leader.split()[0] for each in found.verdicts}) == 3
    assert sum(each.winner is not None for each in found.verdicts) <= 10


def test_giving_up_does_not_win_unless_a_requirement_allows_it():
    found = verdict(FAULTY, HASTY, PATIENT)
    assert (found.winner, list(found.ruled_out)) == ("patient", ["hasty"])
    allowed = verdict(FAULTY, HASTY, PATIENT, require=["lost < 25%"])
    assert allowed.winner == "hasty"
    assert "but it raises jobs lost from none to 20%" in allowed.text


def test_a_small_but_clear_excess_of_lost_jobs_rules_a_cell_out():
    scenario = FAULTY | {"jobs": 20_000, "job_types": [{"rate": 1, "fail_rate": 0.0005, "fault_duration": 10}]}
    assert list(verdict(scenario, HASTY, PATIENT).ruled_out) == ["hasty"]


def test_duplicates_rule_a_cell_out():
    scenario = trace((0, 70), pools=[{"workers": 3}])
    assert verdict(scenario, {"name": "short", "delivery": {"lease": 30}}, {"name": "none"}).winner == "none"


@pytest.mark.parametrize(
    ("requirement", "met"),
    [
        ("latency_max <= 2s", True),
        ("latency_max < 2s", False),
        ("done >= 50%", True),
        ("b.lost < 100%", False),
        ("a.lost <= 0", True),
        ("b.latency_p95 < 1h", False),
        ("utilization > 90%", True),
    ],
)
def test_requirements(requirement, met):
    scenario = trace((0, 2, 0, "a"), (0, 1, 9, "b"))
    assert result(scenario, require=[requirement], replications=2).meets_requirements is met


def test_a_null_objective_rules_a_cell_out():
    found = verdict(trace((0, 1, 1)), {"retry": {"max_attempts": 1}}, require=["lost <= 1"])
    assert found.leader is None


def test_higher_can_be_better():
    assert verdict(trace((0, 10)), speed("slow", 1), speed("fast", 2), objective="throughput").winner == "fast"


def test_there_is_a_verdict_for_each_circumstance():
    vary = {"policy.order": ["fifo", "sjf"], "scenario.trace.1.at": [0, 20]}
    found = result(trace((0, 9), (0, 1)), vary=vary, objective="latency_mean")
    assert [(each.values, each.winner) for each in found.verdicts] == [
        ({"scenario.trace.1.at": 0}, "p0 (order=sjf, at=0)"),
        ({"scenario.trace.1.at": 20}, None),
    ]
    assert "true duration" in found.verdicts[0].text


def test_the_text_names_the_cost():
    scenario = RANDOM | {"job_types": [RANDOM["job_types"][0] | {"rate": 0.9}]}
    assert "raises p99 latency" in verdict(scenario, {}, {"order": "lifo"}, objective="latency_p50").text
    assert "overloaded" in verdict(RANDOM, speed("slow", 0.5)).text


def test_the_text_warns_when_failures_do_not_depend_on_time():
    timeless = FAULTY | {"job_types": [{"rate": 1, "fail_rate": 0.2}]}
    assert "favours the shortest" in verdict(timeless, HASTY, PATIENT).text
    assert "favours the shortest" not in verdict(FAULTY, HASTY, PATIENT).text
    for idle in ({"limits": {"rate": 2, "throttled": "fail"}}, {"preset": "sqs"}):
        assert "favours the shortest" not in verdict(timeless, HASTY | idle, PATIENT | idle).text
    deployed = trace((0, 10), incidents=[{"kind": "deploy", "at": 1, "grace": 1}])
    assert "favours the shortest" not in verdict(deployed, HASTY, PATIENT).text


def test_a_gap_in_lost_jobs_that_may_be_luck_rules_nothing_out():
    queues = [
        {"name": name, "queue": name, "rate": 0.5, "duration": {"dist": "exponential", "mean": 1}} for name in "ab"
    ]
    policy = {"weights": {"a": 1}, "limits": {"max_queue": 3}}
    # A pool's name addresses its draws among the queues.
    mirrored = policy | {"pools": [{"name": "other"}]}
    found = verdict({"jobs": 500, "job_types": queues}, policy, mirrored)
    assert (found.winner, found.ruled_out) == (None, {})


@pytest.mark.parametrize("replications", [1, 2])
def test_too_few_runs_to_prove_it_do_not_make_giving_up_the_leader(replications):
    found = verdict(FAULTY | {"jobs": 100}, HASTY, PATIENT, replications=replications)
    assert (found.leader, found.winner) == ("patient", None)
    assert found.undecided["hasty"].startswith("may have more jobs lost than patient")


def test_cells_that_are_only_unproven_are_not_said_to_do_as_well():
    scenario = {"duration": 600, "job_types": [{"rate": 1, "duration": {"dist": "lognormal", "p50": 0.3, "p99": 30}}]}
    policies = ({"pools": [{"workers": 2}]}, {"pools": [{"workers": 2, "speed": 1.1}]})
    wide = verdict(scenario, *policies, replications=3)
    close = verdict(scenario, {"pools": [{"workers": 9}]}, vary={"policy.timeout": [1e5, 2e5]})
    assert "is not clearly ahead of p0" in wide.text
    assert any(note.startswith("A tie is not equality") for note in wide.notes)
    assert "they do about as well" in close.text


def test_of_cells_that_do_as_well_the_cheapest_wins():
    found = verdict(trace((0, 5), (1, 5)), vary={"scenario.pools.0.workers": [4, 3, 2, 1]}, objective="latency_p95")
    assert found.winner == "p0 (workers=2)"


def test_a_bound_near_its_limit_shows_the_gap():
    assert [*map(parse_requirement("latency_p95 <= 2m").show, (120.2, 120, 200))] == ["2.003 min", "2 min", "3.33 min"]


def test_a_job_types_objective_has_an_interval():
    intervals = result(RANDOM, objective="job.latency_p95", replications=5).cells[0].intervals
    assert intervals["job.latency_p95"] == intervals["latency_p95"] is not None
