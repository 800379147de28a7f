import json

import pytest

from queuelab_site.cli import main
from tests.tuning.specs import STAFFING, WORKERS, steps


@pytest.fixture
def tune(tmp_path, capsys):
    def run(*flags, **changes):
        (tmp_path / "spec.json").write_text(json.dumps(STAFFING | changes))
        return main(["tune", str(tmp_path / "spec.json"), *map(str, flags)]), *capsys.readouterr()

    return run


def test_json_has_the_confirmed_cells_the_best_of_them_and_the_runs(tune):
    code, out, _ = tune("--json")
    result = json.loads(out)
    assert code == 0
    assert result["best"] in result["cells"]
    assert result["verdicts"][0]["leader"] == result["best"]["name"]
    assert 0 < result["runs"] <= 160 * 4 / 5


def test_the_table_gives_the_answer_the_trade_offs_and_the_cost(tune, tmp_path):
    code, out, _ = tune("--html", tmp_path / "report.html", "--jobs-csv", tmp_path / "jobs.csv")
    assert code == 0
    for part in (
        "The best configuration found is default (workers=",
        "trade-offs",
        "The whole grid would take at least 640.",
    ):
        assert part in " ".join(out.split())
    assert "Cost, latency and lost jobs" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len((tmp_path / "jobs.csv").read_text().splitlines()) == 1 + 3 * 1500


def test_when_nothing_qualifies_it_exits_3_and_says_why(tune):
    code, out, err = tune("--json", vary={WORKERS: steps(1, 9)})
    assert (code, json.loads(out)["best"]) == (3, None)
    assert "The closest is default (workers=9), which misses wait_p95 < 1" in err


def test_a_budget_that_is_too_small_is_refused(tune):
    code, _, err = tune("--budget", 3)
    assert code == 2
    assert "--budget: must be at least 23 runs" in err


def test_a_margin_is_kept_and_the_headroom_is_in_every_output(tune, tmp_path):
    result = json.loads(tune("--json", "--margin", "30%")[1])
    assert result == json.loads(tune("--json", margin=0.3)[1])
    assert result["headroom"]["holds_at"] >= 1.3
    holds = f"The best configuration holds up to {result['headroom']['holds_at']} times the load"
    assert holds in tune("--markdown", "--margin", "0.3", "--html", tmp_path / "report.html")[1]
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert holds in report
    assert f"took {result['headroom']['runs']} more to find the headroom" in report


def test_a_margin_that_cannot_be_read_is_refused(tune):
    code, _, err = tune("--margin", "30")
    assert code == 2
    assert '--margin: must be from 0 to 1, or from "0%" to "100%"' in err
