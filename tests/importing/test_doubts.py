"""What an import does not know reaches whatever is built on it."""

from dataclasses import replace

import pytest

import engine
from engine.export import export
from engine.export.candidates import as_written
from engine.importing.backtest import ALL_JOBS, Row
from engine.importing.backtest_of_jobs import _of_mixture
from engine.results.tables import conclusions
from engine.traces.loader import TraceLoader
from tests.importing.test_foreseeing import QUICK, of_type
from tests.importing.test_inference import by_chance, doubling, lasting
from tests.importing.toy_system import Task, ToySystem

WARNING = "Do not rely on this: the model of today's set-up missed the real p95 wait of job"


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return ToySystem({"job": Task(18)}, seconds=200).imported(tmp_path_factory.mktemp("wrong"), concurrency=8)


def test_a_miss_reaches_a_sweeps_answer(wrong):
    sweep = {"vary": {"scenario.load": [1, 2, 3]}, "require": ["wait_p95 < 1s"]}
    assert WARNING in next(conclusions(wrong.run(wrong.data | sweep, replications=2))).text


def test_a_miss_reaches_an_export(wrong):
    policies = [*wrong.data["policies"], {"name": "new", "extends": "today", "timeout": 5}]
    experiment = engine.parse(engine.Experiment, wrong.data | {"policies": policies})
    experiment._trace_loader = TraceLoader(given=wrong.inputs.trace)
    today, new = (as_written(experiment, place, {}) for place in (0, 1))
    assert export(new, "celery", today).cautions[0].startswith(WARNING)
    assert export(today, "celery", today).changes_nothing


def test_quick_retries_are_doubted_when_today_is_not_among_the_rivals(tmp_path):
    found = ToySystem({"job": Task(3, fails=by_chance(0.1), attempts=8, backoff=lambda *_: 30)}).imported(tmp_path)
    alone = found.data | {"policies": [found.data["policies"][0] | {"name": "quick"} | of_type("job", QUICK)]}
    assert "only if their faults are short" in found.run(alone).verdicts[0].text
    assert "only if their faults are short" not in found.run().verdicts[0].text


def test_what_longer_retries_save_of_lasting_faults_is_called_a_guess(tmp_path):
    task = Task(3, fails=lasting(10), attempts=4, backoff=doubling)
    (verdict,) = ToySystem({"job": task}).imported(tmp_path).run(patient=of_type("job", {"max_attempts": 9})).verdicts
    assert "its longer retries save is a guess: no recorded job was tried again after 14 s" in verdict.text


def test_losses_to_a_new_timeout_rest_on_each_attempt_taking_as_long(tmp_path):
    found = ToySystem({"job": replace(Task(3), seconds=lambda dice, now: dice.expovariate(2))}).imported(tmp_path)
    assert "taken to need as long on every attempt" in found.run(short={"timeout": 1}).verdicts[0].text
    assert "taken to need" not in found.run(long={"timeout": 100}).verdicts[0].text


def test_a_typed_figure_is_compared_beside_a_trace_that_has_waits(tmp_path):
    found = ToySystem({"job": Task(3)}, seconds=100).imported(tmp_path, seen="latency_p99=60s")
    assert [(each.metric, each.recorded) for each in found.model.backtest.misses] == [("latency_p99", 60)]
    assert found.model.backtest.courses


@pytest.mark.parametrize(
    ("slow", "matches"),
    [({"wait_p50": 2, "wait_p95": 2}, True), ({"wait_p50": 2, "wait_p95": 9}, False), ({"wait_p95": 2}, False)],
)
def test_a_median_between_quick_and_slow_types_misses_only_with_one_of_them(slow, matches):
    rows = [Row.of("quick", "wait_p50", 0.1, [0.1]), *(Row.of("slow", key, 2, [each]) for key, each in slow.items())]
    recorded = {("quick", "wait_p50"): 0.1, ("slow", "wait_p50"): 2}
    mixed = Row.of(ALL_JOBS, "wait_p50", 0.3, [1.2])
    assert _of_mixture(mixed, rows, recorded, ["quick", "slow"]).matches == matches
