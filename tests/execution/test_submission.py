import pytest

import engine
from experiments import execution
from experiments.models import Experiment, Piece
from tests.helpers import SMALL


def test_pieces_cover_every_run_once(submitted, settings):
    settings.QUEUELAB_PIECE_JOBS = 1500
    experiment = submitted()

    pieces = [piece.runs for piece in experiment.pieces.all()]
    covered = sorted((cell, replication) for each in pieces for cell in each.cells for replication in each.replications)
    assert len(pieces) > 1
    assert covered == [(cell, replication) for cell in range(2) for replication in range(3)]


def test_a_key_belongs_to_one_user_and_one_spec(submitted, other_user):
    first = submitted(idempotency_key="k")

    assert submitted(idempotency_key="k") == first
    assert submitted(author=other_user, idempotency_key="k") != first
    assert submitted(author=None, idempotency_key="k") == submitted(author=None, idempotency_key="k")
    with pytest.raises(execution.KeyReusedError):
        submitted(SMALL | {"replications": 4}, idempotency_key="k")


def test_the_order_of_vary_keys_makes_another_spec(submitted):
    vary = {"policy.retry.base": [1, 2], "scenario.seed": [1, 2]}
    submitted(SMALL | {"vary": vary}, idempotency_key="k")

    with pytest.raises(execution.KeyReusedError):
        submitted(SMALL | {"vary": dict(reversed(vary.items()))}, idempotency_key="k")


def test_a_double_click_collapses_but_an_edited_form_runs(submitted):
    first = submitted(form_token="t")

    assert submitted(form_token="t") == first
    assert submitted(SMALL | {"replications": 4}, form_token="t") != first
    assert submitted(form_token="u") != first


def test_the_waiting_limit_counts_a_users_own_unfinished_experiments(submitted, settings, user, other_user):
    settings.QUEUELAB_MAX_WAITING = 2
    first, _ = submitted(idempotency_key="k"), submitted()

    with pytest.raises(engine.SpecError, match="the limit is 2 waiting experiments"):
        submitted()
    assert submitted(idempotency_key="k") == first
    submitted(author=other_user)
    execution.cancel(first, user)
    assert submitted().status == "queued"


def test_a_spec_past_a_limit_stores_nothing(submitted):
    with pytest.raises(engine.SpecError, match="runs"):
        submitted(SMALL | {"replications": 10**7})
    assert not Experiment.objects.exists()
    assert not Piece.objects.exists()
