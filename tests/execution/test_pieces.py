import pytest

from engine.planning.cells import CellMaker
from engine.runner import aggregation
from experiments.execution import leases
from experiments.execution.pieces import execute
from experiments.models import Cell
from tests.helpers import SMALL

SWEEP = SMALL | {"vary": {"scenario.pools.0.workers": [4, 5, 6]}}


class CancelError(Exception):
    pass


@pytest.mark.parametrize(
    ("owner", "step"),
    [(CellMaker, "cell"), (aggregation, "_samples"), (Cell, "load")],
    ids=["planning", "aggregating", "loading earlier cells"],
)
def test_a_piece_stops_after_the_step_in_which_it_is_cancelled(submitted, settings, monkeypatch, owner, step):
    settings.QUEUELAB_PIECE_JOBS = 1
    experiment, real, calls = submitted(SWEEP), getattr(owner, step), []
    monkeypatch.setattr(owner, step, lambda *arguments: (real(*arguments), calls.append(step))[0])

    def report(share):
        if calls:
            raise CancelError

    def run_until_stopped():
        while piece := leases.claim("test"):
            stored = experiment.cells.count()
            try:
                execute(piece, report)
            except CancelError:
                return stored

    assert run_until_stopped() == experiment.cells.count()
    assert calls == [step]
    assert experiment.cells.count() == (5 if step == "load" else 0)
