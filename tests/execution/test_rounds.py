"""The guarantees, where an experiment leaves its replications out and so runs in rounds."""

from random import Random

import pytest
from django.db import DatabaseError

import engine
from engine import simulation
from engine.spec.parsing import to_data
from engine.tuning import tune
from experiments import execution
from experiments.execution import forecast, leases
from experiments.models import Experiment, Piece
from tests.execution.stepping import claim_all, expire_leases, run
from tests.helpers import ROUNDS, SMALL, run_waiting_pieces
from tests.tuning.specs import CLOSE_CALL, TWELVE, experiment


@pytest.fixture(scope="module")
def expected():
    result = engine.run(experiment(ROUNDS))
    assert {cell.replications for cell in result.cells} == {10, 40, 200, 1000}
    return result


@pytest.fixture
def stored(submitted, settings):
    settings.QUEUELAB_PIECE_JOBS = 80_000
    return submitted(ROUNDS)


def assert_equals(stored, expected):
    stored = Experiment.objects.get(pk=stored.pk)
    assert (stored.status, stored.progress) == ("done", 1)
    assert stored.result_json() == stored.result().model_dump_json() == expected.model_dump_json()
    assert [cell.samples for cell in stored.cell_results()] == [cell.samples for cell in expected.cells]
    counts = [cell.replications for cell in expected.cells]
    assert list(stored.cells.values_list("replications", flat=True)) == counts
    assert stored.run_count == sum(counts) == sum(piece.runs.runs for piece in stored.pieces.all())
    assert stored.events.filter(kind="piece_done").count() == stored.pieces.count()
    assert not holds_outputs()


def holds_outputs():
    return any(Piece.objects.values_list("output", flat=True))


def up_to_the_last_piece_of(rounds):
    """Runs all before it, and gives it claimed."""
    for _ in range(rounds - 1):
        for piece in claim_all():
            run(piece)
    *others, last = claim_all()
    for piece in others:
        run(piece)
    return last


@pytest.mark.parametrize("piece_jobs", [14_000, 50_000, 333_333, 5_000_000])
def test_any_size_and_order_of_pieces_gives_the_command_lines_bytes(submitted, settings, expected, piece_jobs):
    settings.QUEUELAB_PIECE_JOBS = piece_jobs
    stored = submitted(ROUNDS)
    while pieces := claim_all():
        for piece in Random(piece_jobs).sample(pieces, len(pieces)):
            run(piece)

    assert_equals(stored, expected)


def test_cells_may_be_grouped_differently_in_each_round(submitted, settings):
    """Over 16 cells make several blocks. The incident adds worst windows, and the second job type its own figures."""
    types = [{"name": name, "rate": 1.5, "duration": {"dist": "exponential", "mean": 1}} for name in "ab"]
    scenario = {
        "duration": 200,
        "job_types": types,
        "incidents": [{"kind": "inject", "at": 50, "count": 9, "type": "a"}],
    }
    spec = ROUNDS | {
        "require": ["a.wait_p95 < 3", "latency_p95 < 7 in every 1m"],
        "scenario": scenario | {"pools": [{"workers": 4}]},
        "vary": {"scenario.load": [0.1, 0.8, 0.9, 1, 0.2, 0.3, 0.95, 1.05, 0.85]},
    }
    settings.QUEUELAB_PIECE_JOBS = 100_000
    stored = submitted(spec)
    while pieces := claim_all():
        for piece in reversed(pieces):
            run(piece)

    assert_equals(stored, engine.run(experiment(spec)))
    blocks = {piece.runs.cells for piece in stored.pieces.all()}
    assert any(a.start < b.start < a.stop < b.stop for a in blocks for b in blocks)


def test_the_last_two_pieces_of_every_round_race(stored, expected, monkeypatch):
    record = leases.record
    while pieces := claim_all():
        *others, second, last = pieces
        for piece in others:
            run(piece)

        def overtaken(piece, computed, second=second):
            monkeypatch.setattr(leases, "record", record)
            run(second)
            return record(piece, computed)

        monkeypatch.setattr(leases, "record", overtaken)
        run(last)

    assert_equals(stored, expected)


@pytest.mark.parametrize("rounds", [1, 2])
@pytest.mark.parametrize(("owner", "step"), [(simulation, "next_round"), (leases, "_add_pieces")])
def test_a_crash_at_the_end_of_a_round_stores_nothing(stored, expected, monkeypatch, rounds, owner, step):
    def state():
        counts = Experiment.objects.values_list("run_count", "spare_work").get()
        return counts, Piece.objects.count(), list(stored.cells.values_list("replications"))

    def crash(*_):
        raise DatabaseError

    last, before = up_to_the_last_piece_of(rounds), state()
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, crash)
        with pytest.raises(DatabaseError):
            run(last)
    assert state() == before

    expire_leases()
    run_waiting_pieces()
    assert_equals(stored, expected)


def test_a_worker_that_lost_the_last_piece_of_a_round_changes_nothing_whenever_it_wakes(stored, expected):
    stale = up_to_the_last_piece_of(1)
    expire_leases()
    while pieces := claim_all():
        run(stale)
        for piece in pieces:
            run(piece)
    run(stale)

    assert_equals(stored, expected)


def test_a_lease_lost_while_the_next_round_is_planned_queues_it_once(stored, expected, monkeypatch):
    stale, next_round = up_to_the_last_piece_of(1), simulation.next_round

    def overtaken(*arguments):
        monkeypatch.setattr(simulation, "next_round", next_round)
        expire_leases()
        run(leases.claim("other"))
        return next_round(*arguments)

    monkeypatch.setattr(simulation, "next_round", overtaken)
    run(stale)
    assert stored.events.filter(kind="queued").count() == 2

    run_waiting_pieces()
    assert_equals(stored, expected)


@pytest.mark.parametrize("when", ["between rounds", "in a round", "as a round ends"])
def test_a_cancel_keeps_the_cells_and_frees_the_outputs(stored, user, monkeypatch, when):
    last = up_to_the_last_piece_of(2)
    if when == "between rounds":
        run(last)
    kept = Experiment.objects.get().result_json()
    assert holds_outputs()

    if when == "as a round ends":
        real = simulation.next_round
        monkeypatch.setattr(simulation, "next_round", lambda *both: execution.cancel(stored, user) and real(*both))
    else:
        execution.cancel(stored, user)
    run(last)

    stored = Experiment.objects.get()
    assert (stored.status, stored.result_json(), stored.cells.count()) == ("cancelled", kept, 12)
    assert all(len(cell.samples["jobs"]) == cell.replications for cell in stored.cell_results())
    assert not holds_outputs()
    assert leases.claim("test") is None


def test_a_piece_that_fails_for_good_in_a_later_round_keeps_the_cells(stored):
    run(up_to_the_last_piece_of(1))
    leases.fail(leases.claim("test"), "it ran out of memory", retry=False)

    assert Experiment.objects.get().status == "failed"
    assert [cell.replications for cell in stored.cell_results()] == [10] * 12
    assert not holds_outputs()


def progress_after_each_piece():
    seen = [0]
    while piece := leases.claim("test"):
        run(piece)
        seen.append(Experiment.objects.get().progress)
    return seen


def test_progress_rises_with_every_piece(stored):
    seen = progress_after_each_piece()

    assert seen == sorted(set(seen))
    assert seen[-2] < 0.999


def test_the_log_counts_every_run_and_the_forecast_bounds_them(stored):
    run_waiting_pieces()

    first, *later = stored.events.filter(kind="queued").values_list("message", flat=True)
    assert first == "Queued: 120 runs in 2 pieces. More will follow if the answer needs them."
    assert later[0] == "Queued: 240 more runs of 8 configurations, to settle the answer or narrow its intervals."
    total = 120 + sum(int(message.split()[1].replace(",", "")) for message in later)
    assert total == Experiment.objects.get().run_count <= forecast.most_runs(engine.plan(stored.definition)) == 12_000


@pytest.mark.parametrize("spec", [SMALL, TWELVE], ids=["stated", "no chance"])
def test_no_more_runs_are_announced_where_none_can_follow(finished, spec):
    stored = finished(spec)

    assert "More" not in stored.events.get(kind="queued").message
    assert (stored.spare_work, stored.run_count) == (0, forecast.most_runs(engine.plan(stored.definition)))


@pytest.mark.parametrize(("piece_jobs", "budget"), [(60_000, None), (5_000_000, None), (60_000, 320)])
@pytest.mark.sweep
def test_a_tuning_looks_at_its_finalists_again_as_on_the_command_line(submitted, settings, piece_jobs, budget):
    settings.QUEUELAB_PIECE_JOBS = piece_jobs
    submitted(CLOSE_CALL, tune=True, budget=budget)

    seen = progress_after_each_piece()

    stored, expected = Experiment.objects.get(), tune(experiment(CLOSE_CALL), budget=budget)
    assert stored.result_json() == expected.model_dump_json()
    assert stored.run_count == expected.runs
    assert (stored.run_count > stored.budget) == (budget is None)
    assert seen == sorted(seen)
    assert seen.count(0.999) <= 1
    assert not holds_outputs()


def test_replications_that_were_left_out_stay_out_of_the_definition(stored):
    assert to_data(stored.definition).keys() == to_data(stored.definition_to_rerun).keys() == ROUNDS.keys()


def test_an_earlier_experiment_keeps_its_number_and_runs_again_without_it(stored, staff_client):
    Experiment.objects.update(resolved_spec=stored.resolved_spec | {"replications": 7}, first_replications=None)
    earlier = Experiment.objects.get()
    assert earlier.definition.replications == 7
    assert "the default is 7 runs" in earlier.replications_note

    staff_client.post("/admin/experiments/experiment/", {"action": "run_again", "_selected_action": earlier.pk})

    assert Experiment.objects.exclude(pk=earlier.pk).get().spec == earlier.spec


@pytest.mark.parametrize("tune", [False, True])
def test_the_note_on_few_replications_is_of_the_first_round(submitted, tune):
    stored = submitted(ROUNDS | {"vary": {"scenario.jobs": [300, 3 * 10**7]}}, tune=tune)
    later = {"search": {"replications": 9}} if tune else {}
    Experiment.objects.update(run_count=2006, tuning=later)

    assert "the default is 3 runs" in Experiment.objects.get().replications_note
    assert stored.replications_note in stored.events.get().message
    assert submitted(ROUNDS).replications_note == submitted(SMALL).replications_note == ""
