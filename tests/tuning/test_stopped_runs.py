"""A run that the engine stops has every metric null. The stop is planted, since a real one takes millions of events."""

import json

import numpy as np
import pytest

from engine.tuning import tune
from engine.tuning.tuner import Tuner
from queuelab_site.cli import main
from tests.tuning.specs import STAFFING, WORKERS, experiment


@pytest.fixture
def stop(monkeypatch):
    """`stop(rule)` stops the runs for which `rule(workers, replication)` holds."""

    def plant(rule):
        def advance(tuner, partials):
            for partial in (partials := list(partials)):
                for (row, column), replication in np.ndenumerate(partial.replications):
                    if rule(tuner.batch.cells[partial.cells[row]].values[WORKERS], replication):
                        partial.stopped[row, column], partial.figures[row, column] = True, np.nan
            return real(tuner, partials)

        real = Tuner.advance
        monkeypatch.setattr(Tuner, "advance", advance)

    return plant


@pytest.mark.parametrize("replication", [0, 2, 5], ids=["first", "repeated", "fresh"])
@pytest.mark.parametrize("require", [[], ["wait_p95 < 1"]])
def test_a_cell_with_a_stopped_run_is_neither_chosen_nor_shown_as_good(stop, replication, require):
    stop(lambda workers, number: workers < 20 and number >= replication)

    result = tune(experiment(STAFFING, require=require))

    assert result.best is None or result.best.values[WORKERS] >= 20
    assert result.best or replication == 5
    spoilt = [each for each in result.search.tried if each.cost is None]
    assert spoilt
    assert not any(each.met or each.pareto for each in spoilt)
    assert {cell.name for cell in result.cells if cell.stopped} <= {each.name for each in spoilt}


def test_a_tuning_in_which_every_run_is_stopped_says_so(stop, finished, signed_in, tmp_path, capsys):
    stop(lambda workers, number: True)
    (tmp_path / "spec.json").write_text(json.dumps(STAFFING))

    assert main(["tune", str(tmp_path / "spec.json"), "--html", str(tmp_path / "report.html")]) == 3
    assert "No configuration tried can be chosen" in capsys.readouterr().out
    page = signed_in.get(finished(STAFFING, tune=True).get_absolute_url())
    assert "No configuration tried can be chosen" in page.text
