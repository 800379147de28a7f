"""Questions that users bring, and the answers that they should get."""

import csv
import io

import pytest

import engine
from engine.results.markdown import as_text, markdown
from engine.results.relevance import main_figures
from engine.results.spreadsheet import result_csv
from engine.results.tables import tables
from engine.tuning import tune
from tests.engine.simulating import experiment, result

WORKERS = "scenario.pools.0.workers"
EXPONENTIAL = {"dist": "exponential", "mean": 1}
TODAY = {"name": "today"}


def columns(spec):
    found = engine.run(spec)
    return found, [figure.name for figure in main_figures(spec, found.cells)]


BULK_IMPORT = (
    {
        "duration": "30m",
        "job_types": [{"name": "low", "rate": 2}, {"name": "import", "duration": 4}],
        "pools": [{"concurrency": 20}],
        "incidents": [{"kind": "inject", "at": "1m", "type": "import", "count": 3600}],
    },
    TODAY,
    {"name": "cap", "routes": {"import": "imports"}, "queues": {"imports": {"limits": {"concurrency": 10}}}},
)
STALE_BACKLOG = (
    {
        "duration": "3h",
        "job_types": [{"rate": 0.33, "duration": 5}],
        "pools": [{"workers": 4}],
        "incidents": [{"kind": "inject", "at": 0, "count": 2500}],
    },
    TODAY,
    {"name": "expiry", "limits": {"ttl": "8m"}},
)
SCALER = {"max": 30, "target": 5, "interval": 30, "startup": 20}
FLAPPING = (
    {
        "duration": "2h",
        "job_types": [{"rate": 2, "duration": 2, "profile": {"period": 600, "factors": [5, 1, 1, 1, 1]}}],
    },
    TODAY | {"autoscale": SCALER},
    {"name": "steady", "autoscale": SCALER | {"stabilize": "5m"}},
)


@pytest.mark.parametrize(
    ("case", "gain", "price"),
    [
        (BULK_IMPORT, "cap cuts p95 latency of low from 10.7 min to 1 s", "p95 latency of import from 11.4 min to"),
        (STALE_BACKLOG, "expiry cuts p95 latency from 48.5 min to", "drops 2,100 jobs (35%) on purpose"),
        (FLAPPING, "scalings from 204 to 61", "takes 1.9 times the worker time (7,000 more worker-hours a month)"),
    ],
)
def test_a_trade_off_says_both_sides_and_each_requirement_offered_settles_it(case, gain, price):
    (verdict,) = result(*case, replications=3).verdicts
    headline = verdict.text.split(". ")[0]
    assert (verdict.winner, verdict.ruled_out) == (None, {})
    assert gain in headline
    assert price in headline
    assert len(verdict.trade_off.settled_by) == 2
    for name, requirements in verdict.trade_off.settled_by.items():
        assert " and ".join(requirements) in verdict.text
        assert result(*case, replications=3, require=requirements).verdicts[0].winner == name


@pytest.mark.parametrize(
    ("case", "winner", "price"),
    [
        (BULK_IMPORT, "today", "raises p95 latency of low from 1 s to 10.7 min"),
        (STALE_BACKLOG, "today", "raises p95 latency from"),
        (FLAPPING, "steady", "1.9 times the worker time"),
    ],
)
def test_with_a_chosen_objective_the_winner_stands_and_its_price_is_in_the_same_sentence(case, winner, price):
    (verdict,) = result(*case, replications=3, objective="latency_p95").verdicts
    assert (verdict.winner, verdict.trade_off) == (winner, None)
    assert price in verdict.text.split(". ")[0]


def lossy(share):
    """Hasty is far faster, but gives up on that share of the jobs."""
    scenario = {"jobs": 20_000, "job_types": [{"rate": 0.5, "fail_rate": share, "fault_duration": 10}]}
    slow = TODAY | {"pools": [{"speed": 0.55}], "retry": {"base": 20}}
    return scenario, slow, {"name": "hasty", "retry": {"max_attempts": 1}}


@pytest.mark.parametrize(("share", "winner"), [(0.0005, "hasty"), (0.005, None), (0.03, "today")])
def test_a_far_faster_policy_is_ruled_out_only_by_losses_that_could_flatter_it(share, winner):
    (verdict,) = result(*lossy(share), replications=10).verdicts
    assert (verdict.winner, verdict.trade_off is not None) == (winner, winner is None)
    assert "jobs lost from" in verdict.text.split(". ")[0]


def test_losing_every_job_of_a_rare_type_is_no_small_loss():
    job_types = [{"name": "mail", "rate": 0.9}, {"name": "invoice", "rate": 0.0005, "duration": 300}]
    hasty = {"name": "hasty", "timeout": 5, "retry": {"max_attempts": 1}}
    (verdict,) = result({"jobs": 20_000, "job_types": job_types}, TODAY, hasty, replications=10).verdicts
    assert (verdict.winner, verdict.trade_off.rival) == (None, "hasty")
    for name, requirements in verdict.trade_off.settled_by.items():
        again = result({"jobs": 20_000, "job_types": job_types}, TODAY, hasty, replications=10, require=requirements)
        assert again.verdicts[0].winner == name


def test_cells_with_small_losses_are_still_held_to_each_other():
    scenario = {"jobs": 20_000, "job_types": [{"rate": 0.5, "fail_rate": 0.08}], "pools": [{"workers": 2}]}
    slow = TODAY | {"pools": [{"workers": 2, "speed": 0.3}], "retry": {"max_attempts": 20}}
    policies = [{"name": name, "retry": {"max_attempts": most}} for name, most in (("three", 3), ("four", 4))]
    assert result(scenario, slow, *policies, replications=20).verdicts[0].winner == "four"


def test_too_few_workers_to_keep_up_are_not_the_cheapest():
    scenario = {"duration": "10m", "job_types": [{"rate": 10.5, "duration": EXPONENTIAL}]}
    spec = experiment(scenario, replications=10, require=["lost < 1%"], vary={WORKERS: list(range(2, 40, 2))})
    assert engine.run(spec).verdicts[0].winner == tune(spec).best.name == "p0 (workers=12)"


def test_a_pool_without_a_price_is_free_when_the_cheapest_is_sought():
    scenario = {"jobs": 200, "job_types": [{"rate": 2.5}], "pools": [{"name": "gpu", "price": 10}, {"name": "cpu"}]}
    vary = {"scenario.pools.gpu.workers": [2, 1], "scenario.pools.cpu.workers": [1, 2]}
    (verdict,) = result(scenario, replications=10, require=["wait_mean < 3"], vary=vary).verdicts
    assert verdict.winner == "p0 (gpu.workers=1, cpu.workers=2)"


def test_meeting_a_limit_on_latency_by_losing_jobs_is_a_trade_off():
    (verdict,) = result(*lossy(0.05), replications=10, require=["latency_p95 < 10s"]).verdicts
    assert (verdict.leader, verdict.winner, verdict.trade_off.rival) == ("hasty", None, "today")


def test_on_time_is_compared_by_the_share_that_is_late():
    scenario = {"jobs": 5000, "job_types": [{"rate": 2, "deadline": 1.8}], "pools": [{"workers": 4}]}
    found = result(scenario, TODAY, replications=10, objective="on_time", vary={WORKERS: [4, 8]})
    assert found.cells[0].metrics["on_time"] > 0.99
    assert found.verdicts[0].winner == "today (workers=8)"


def test_workers_that_wait_for_connections_are_not_called_too_few():
    scenario = {
        "jobs": 2000,
        "job_types": [{"rate": 5, "dependency": "db"}],
        "pools": [{"workers": 20}],
        "dependencies": [{"name": "db", "capacity": 4, "overload": "wait"}],
    }
    assert "about 80% of their busy time waiting for a connection" in result(scenario, replications=3).verdicts[0].text


def test_tuning_and_a_sweep_both_ask_for_the_fewest_workers_and_compare_with_today():
    scenario = {"jobs": 20_000, "job_types": [{"rate": 10, "duration": EXPONENTIAL}], "pools": [{"workers": 20}]}
    vary = {WORKERS: {"from": 5, "to": 24, "steps": 20}}
    spec = experiment(scenario, TODAY, replications=10, require=["latency_p95 < 10s"], vary=vary)
    for found in (engine.run(spec), tune(spec)):
        assert found.verdicts[0].winner == "today (workers=11)"
        assert "saves 6,600 worker-hours a month" in found.verdicts[0].text


NOISY_TENANT = (
    {
        "job_types": [{"name": "A"}, {"name": "B"}],
        "pools": [{"concurrency": 10}],
        "incidents": [{"kind": "inject", "at": 0, "type": n, "count": c} for n, c in (("A", 1000), ("B", 10))],
    },
    TODAY,
    {"name": "fair", "order": "fair"},
)


def test_a_gain_for_one_job_type_that_costs_nothing_wins():
    (verdict,) = result(*NOISY_TENANT, replications=None).verdicts
    assert (verdict.winner, verdict.compared_with, verdict.job_type) == ("fair", "today", "B")
    assert verdict.text == (
        "Use fair: compared with today, it cuts p95 latency of B from 101 s to 2 s, at next to no cost to A. "
        "Today, the average job of B spends about 100 s waiting for a worker, against at most 1.5 s. "
        "The workers are over 99% busy, so they have little spare capacity to clear a backlog."
    )


def test_job_types_are_in_the_tables_and_the_csv():
    found = engine.run(spec := experiment(*NOISY_TENANT))
    _, by_type = tables(spec, found)
    assert [row[:1] + row[3:4] for row in by_type.rows[3:]] == [["B: today", "101 s"], ["B: fair", "2 s"]]
    assert [row["B.latency_p95"] for row in csv.DictReader(io.StringIO(result_csv(found.cells)))] == ["101.0", "2.0"]


def test_a_remedy_in_the_scenario_is_compared_and_a_circumstance_is_not():
    scenario = {
        "job_types": [{"duration": 10, "dependency": "pool"}],
        "pools": [{"concurrency": 5}],
        "dependencies": [{"name": "pool", "capacity": 4, "fail_after": 5}],
        "incidents": [{"kind": "inject", "at": 0, "count": 100}],
    }
    vary = {"scenario.dependencies.0.capacity": [4, 5], "scenario.incidents.0.count": [100, 200]}
    verdicts = result(scenario, TODAY | {"preset": "sidekiq"}, replications=5, vary=vary).verdicts
    assert [each.values for each in verdicts] == [{"scenario.incidents.0.count": count} for count in (100, 200)]
    assert verdicts[0].text.startswith("Use capacity 5: compared with today, it cuts p95 latency from 4.")


def test_it_leads_with_the_change_from_today_and_gives_the_gain_the_price_and_the_cause():
    scenario = {
        "duration": "6h",
        "job_types": [{"rate": 3.8}],
        "pools": [{"workers": 4}],
        "incidents": [{"kind": "stall", "at": "30m", "duration": "8m"}],
    }
    (verdict,) = result(scenario, TODAY, replications=10, objective="recovery", vary={WORKERS: [4, 5]}).verdicts
    first, cause, busy = verdict.text.split(". ")
    assert first.startswith("Use 5 workers: compared with today, it cuts recovery time from 2.")
    assert first.endswith("but it takes 730 more worker-hours a month")
    assert "waiting for a worker" in cause
    assert busy == "The workers are 95% busy, so they have little spare capacity to clear a backlog."


RUNNERS = {"jobs": 20_000, "job_types": [{"rate": 0.0083333, "duration": {"dist": "exponential", "mean": "5m"}}]}


def test_a_worker_count_at_the_limit_is_undecided_until_there_are_runs_enough():
    """Erlang C gives 7 workers a p99 wait of 29.0 s."""
    keys = {"require": ["wait_p99 < 30s"], "vary": {WORKERS: [6, 7, 8]}}
    few, enough = (result(RUNNERS, replications=count, **keys) for count in (10, None))
    assert few.answers[0].text.endswith("is shown to keep p99 wait under 30 s; 7 is undecided, and 6 is too few.")
    assert (few.verdicts[0].winner, list(few.verdicts[0].undecided)) == (None, ["p0 (workers=7)"])
    assert few.verdicts[0].text.startswith("Use 8 workers to be safe")
    assert enough.answers[0].cell == enough.verdicts[0].winner == "p0 (workers=7)"


def test_a_sweep_names_no_value_that_the_verdict_rules_out():
    job_type = {"rate": 8, "duration": {"dist": "lognormal", "p50": 8, "p95": 40}, "fail_rate": 0.02}
    scenario = {"duration": "1h", "job_types": [job_type], "pools": [{"workers": 12, "concurrency": 10}]}
    keys = {"require": ["lost <= 0"], "vary": {"policy.delivery.lease": [60, 300, 900]}}
    found = result(scenario, {"preset": "sqs", "retry": {"max_attempts": 5}}, replications=5, **keys)
    assert found.verdicts[0].text.startswith("Use lease 15 min")
    assert [(each.text, each.cell) for each in found.answers] == [
        ("It keeps jobs lost at 0 only with lease at 5 min to 15 min.", None)
    ]


def test_the_longest_outage_survived_does_not_depend_on_the_length_of_the_run():
    scenario = {
        "duration": "1h",
        "job_types": [{"rate": 2, "dependency": "api"}],
        "pools": [{"workers": 4}],
        "dependencies": [{"name": "api"}],
        "incidents": [{"kind": "outage", "at": "15m", "duration": "1m"}],
    }
    vary = {"scenario.incidents.0.duration": ["1m", "3m", "5m", "8m"], "scenario.duration": ["1h", "12h"]}
    found = result(scenario, {"preset": "celery"}, replications=3, require=["latency_p99 < 5m"], vary=vary)
    assert sum(cell.meets_requirements for cell in found.cells) > 4
    assert ["3 min for incidents.0.duration is the highest" in each.text for each in found.answers] == [True, True]


def test_crashes_get_a_column_and_a_place_in_the_headline():
    job_types = [{"name": "normal", "rate": 0.2}, {"name": "oom", "poison_rate": 1, "poison_effect": "crash"}]
    incidents = [{"kind": "inject", "at": 0, "type": "oom"}]
    scenario = {"duration": "1h", "until": "1h", "job_types": job_types, "incidents": incidents}
    policies = [
        {"name": name, "preset": "bullmq", "delivery": {"max_redeliveries": most, "on": {"crash": "requeue"}}}
        for name, most in (("today", "unlimited"), ("limit", 3))
    ]
    found, shown = columns(experiment(scenario, *policies, replications=3))
    assert "crashes" in shown
    assert "crashes from" in found.verdicts[0].text


def test_columns_that_say_nothing_are_left_out():
    _, shown = columns(experiment(*FLAPPING))
    assert {"scalings", "workers_max", "workers_mean", "latency_p95 in worst 300s"} <= set(shown)
    assert not {"retries", "crashes", "duplicates", "throughput", "cost"} & set(shown)


def test_one_job_that_backs_off_for_years_has_sensible_figures():
    scenario = {"trace": [{"at": 0, "duration": 1, "failures": 305}]}
    policies = [{"preset": "river", "retry": {"max_attempts": 1024} | cap} for cap in ({}, {"cap": "1h"})]
    found = engine.run(spec := experiment(scenario, *policies, replications=5))
    text = markdown(spec, found)
    assert found.cells[1].metrics["throughput"] == pytest.approx(1 / found.cells[1].metrics["makespan"], rel=1e-3)
    assert all(each in text for each in ("1 per 12.5 d", "0.0283%", "5 runs of 1 job;"))
    assert "0/s" not in text


def test_a_latency_that_leaves_out_lost_jobs_is_marked():
    found = engine.run(spec := experiment(*STALE_BACKLOG))
    table = next(tables(spec, found))
    place = table.rows[0].index("p95 latency")
    assert [row[place].endswith("*") for row in table.rows[1:]] == [False, True]
    assert "lost" in table.footnote


def test_markdown_has_the_answer_and_then_a_table():
    found = engine.run(spec := experiment(*NOISY_TENANT, name="Tenants"))
    title, answer, table, *_ = markdown(spec, found).split("\n\n")
    assert (title, answer) == ("### Tenants", found.verdicts[0].text)
    assert len({line.count("|") for line in table.splitlines()}) == 1
    assert table.splitlines()[3].startswith("| fair | 51 s | 96 s |")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("wait_p95 < 60s, lost <= 0", "wait_p95 < 60s, lost <= 0"),
        ("a|b *c* _d_ `e`", r"a\|b \*c\* \_d\_ \`e\`"),
        ("<img src=x> [a](b) &amp;", r"\<img src=x> \[a\](b) \&amp;"),
        ("# one\n- two", r"\# one - two"),
        ("@all #12 http://x", "@&#8203;all #&#8203;12 http:&#8203;//x"),
    ],
)
def test_names_stay_text_in_markdown(text, shown):
    assert as_text(text) == shown
