"""Interleavings that real processes meet only by luck, played one step at a time."""

import pytest

import engine
from experiments import execution
from experiments.execution import leases
from experiments.models import Experiment, Piece
from tests.execution.stepping import expire_leases, run
from tests.helpers import SMALL, run_waiting_pieces


@pytest.fixture
def experiment(submitted, settings):
    """Three pieces, each with one replication of both cells."""
    settings.QUEUELAB_PIECE_JOBS = 3000
    experiment = submitted()
    assert experiment.pieces.count() == 3
    return experiment


def assert_equals_the_engines_result(experiment):
    stored, expected = Experiment.objects.get(pk=experiment.pk), engine.run(engine.parse(engine.Experiment, SMALL))
    assert stored.status == "done"
    assert stored.result_json() == stored.result().model_dump_json() == expected.model_dump_json()
    assert [cell.samples for cell in stored.cell_results()] == [cell.samples for cell in expected.cells]
    assert not any(stored.pieces.values_list("output", flat=True))


def test_pieces_may_finish_in_any_order(experiment):
    for piece in reversed([leases.claim("a") for _ in range(3)]):
        run(piece)

    assert_equals_the_engines_result(experiment)


def test_when_two_pieces_each_think_that_the_other_is_last(experiment, monkeypatch):
    first, second, third = (leases.claim("a") for _ in range(3))
    run(first)
    record = leases.record

    def overtaken(piece, computed):
        monkeypatch.setattr(leases, "record", record)
        run(second)
        return record(piece, computed)

    monkeypatch.setattr(leases, "record", overtaken)
    run(third)

    assert_equals_the_engines_result(experiment)


def test_a_stale_claim_changes_nothing(experiment):
    stale = leases.claim("a")
    expire_leases()
    current = leases.claim("b")
    events = experiment.events.count()

    assert not leases.renew(stale, 0.5)
    leases.release(stale)
    leases.fail(stale, "too late")
    run(stale)

    assert experiment.events.count() == events
    assert Piece.objects.values_list("status", "worker", "failures").get(pk=stale.pk) == ("running", "b", 1)
    run(current)
    run_waiting_pieces()
    assert_equals_the_engines_result(experiment)


def test_a_piece_that_ends_after_a_cancel_is_not_recorded(submitted, user):
    experiment = submitted()
    piece = leases.claim("a")
    assert execution.cancel(experiment, user)

    run(piece)

    experiment.refresh_from_db()
    assert (experiment.status, experiment.cells.count()) == ("cancelled", 0)
    assert not execution.cancel(experiment, user)


def test_a_failed_piece_waits_before_its_next_attempt(submitted):
    submitted()
    leases.fail(leases.claim("a"), "a fault")

    assert leases.claim("a") is None


def test_progress_never_goes_back_and_reaches_one_only_with_the_result(submitted):
    submitted()
    piece = leases.claim("a")
    seen = []
    for share in (0.5, 0.2, 1):
        leases.renew(piece, share)
        seen.append(Experiment.objects.get().progress)

    assert seen == [0.5, 0.5, 0.999]
