"""An import of one run foresees another run, under other settings."""

from dataclasses import replace

import numpy as np
import pytest

from engine.importing import windows
from tests.importing.test_inference import between, by_chance, doubling, lasting
from tests.importing.toy_system import Imported, Task, ToySystem

WORKERS = {"pay": ("pay", 2), "mail": ("mail", 1)}
CHARGE = Task(
    3, "pay", fails=between(200, 240, otherwise=0.05), attempts=4, backoff=doubling, then=lambda _: ["receipt"]
)
OTHERS = {"receipt": Task(queue="mail", seconds=lambda dice, now: dice.uniform(0.1, 0.3)), "hook": Task(1, "mail")}
CHANGES = {
    "no_wait": ({"attempts": 6, "backoff": lambda *_: 0}, {"max_attempts": 6, "curve": "fixed", "base": 0}),
    "patient": ({"attempts": 9}, {"max_attempts": 9}),
}


def shop(**charge):
    return ToySystem({"charge": replace(CHARGE, **charge)} | OTHERS, WORKERS)


def of_type(name, retry):
    return {"types": {name: {"retry": retry}}}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return shop().imported(tmp_path_factory.mktemp("shop"))


def test_the_backtest_matches(found):
    backtest = found.model.backtest
    assert backtest.misses == []
    assert {(row.type, row.metric) for row in backtest.rows} >= {("charge", "lost"), ("hook", "latency_p95")}
    whole = backtest.courses[0]
    assert np.corrcoef(whole.recorded, whole.simulated)[0, 1] > 0.95


@pytest.mark.parametrize("change", CHANGES)
def test_losses_and_each_types_latency_are_foreseen(found, change):
    real = shop(**CHANGES[change][0])
    cell = found.run(new=of_type("charge", CHANGES[change][1])).cells[1]
    assert cell.metrics["lost"] == pytest.approx(real.lost.total(), rel=0.1, abs=3)
    for name, latencies in real.latencies.items():
        assert cell.by_type[name]["latency_p95"] == pytest.approx(np.percentile(latencies, 95), rel=0.25)


@pytest.mark.parametrize("kind", ["replay", "fit"])
def test_retrying_at_once_is_the_worst_in_an_outage(found, kind):
    changes = {name: of_type("charge", retry) for name, (_, retry) in CHANGES.items()}
    result = found.run(getattr(found.model, kind)({"file": "jobs"}), **changes)
    assert [cell.name for cell in sorted(result.cells, key=lambda cell: cell.metrics["lost"])] == [
        "patient",
        "today",
        "no_wait",
    ]
    assert result.verdicts[0].leader == "patient"


def test_a_shorter_backoff_loses_the_jobs_whose_faults_outlast_it(tmp_path):
    task = Task(3, fails=lasting(10), attempts=6, backoff=doubling)
    real = ToySystem({"job": replace(task, backoff=lambda *_: 2)})
    cell = ToySystem({"job": task}).imported(tmp_path).run(new=of_type("job", {"curve": "fixed", "base": 2})).cells[1]
    assert cell.metrics["lost"] == pytest.approx(real.lost.total(), rel=0.3)


QUICK = {"max_attempts": 8, "curve": "fixed", "base": 0}


def test_no_backoff_wins_by_waiting_less_than_any_recorded_retry_did(tmp_path):
    system = ToySystem({"job": Task(3, fails=by_chance(0.1), attempts=8, backoff=lambda *_: 30)})
    found = system.imported(tmp_path)
    (verdict,) = found.run(quick=of_type("job", QUICK)).verdicts
    assert (verdict.leader, verdict.winner, verdict.tied) == ("quick", None, ["quick", "today"])
    assert "The data does not show how long a fault of job lasts" in verdict.text

    assert found.run(sooner=of_type("job", {"base": 10})).verdicts[0].winner == "sooner"
    found.types["job"] |= {"fail_rate": 0.1, "fault_duration": 0.001}
    assert found.run(quick=of_type("job", QUICK)).verdicts[0].winner == "quick"


def test_nor_where_the_trace_only_counts_attempts(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text("at,duration,attempts\n" + "".join(f"{n},0.5,{1 + (n % 7 == 0)}\n" for n in range(1000)))
    found = Imported(path, workers=3)
    assert "How long a fault of job lasts" in found.unknowns
    assert found.run(quick={"retry": QUICK}).verdicts[0].winner is None


def test_a_miss_is_told_in_every_verdict(tmp_path):
    found = ToySystem({"job": Task(18)}, seconds=200).imported(tmp_path, concurrency=8)
    assert {each.metric for each in found.model.backtest.misses} >= {"wait_p95"}
    assert found.model.backtest.conclusion.startswith("Do not trust this model")
    for result in (found.run(), found.run(lifo={"order": "lifo"})):
        assert (
            "Do not rely on this: the model of today's set-up missed the real p95 wait of job"
            in result.verdicts[0].text
        )


def test_a_model_with_nothing_to_check_says_so(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("at,duration\n" + "".join(f"{n},0.5\n" for n in range(50)))
    found = Imported(path)
    assert found.model.backtest.rows == []
    assert "was not checked against the real system" in found.run().verdicts[0].text


@pytest.mark.parametrize(("seen", "misses"), [("wait_mean=1s", []), ("wait_mean=5s", ["wait_mean"])])
def test_typed_figures_are_backtested(seen, misses):
    # One slot that is half busy with exponential jobs of 1 s has a mean wait of 1 s.
    found = Imported(rate=0.5, run_p50=0.693, run_p95=3, run_mean=1, workers=1, concurrency=1, seen=seen)
    assert [each.metric for each in found.model.backtest.misses] == misses


def test_a_long_trace_is_scanned_in_parts_and_backtested_on_its_busiest(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_JOBS", 1000)
    monkeypatch.setattr(windows, "JOBS_AT_ONCE", 1000)
    found = ToySystem({"job": Task(10, fails=between(150, 260))}).imported(tmp_path)
    (outage,) = found.scenario["incidents"]
    assert (outage["at"], outage["duration"]) == pytest.approx((150, 110), abs=1)
    assert found.model.backtest.window
    assert found.model.backtest.misses == []
