from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from engine.runner.simulator import Simulator
from experiments.models import ReplayQuestion
from experiments.replay import questions


@pytest.fixture
def window(finished, signed_in):
    url = reverse("replay-window", args=[finished().pk])
    return lambda at=0: signed_in.get(url, {"at": at, "until": at + 10**7})


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(questions, "SMALL_ATTEMPTS", 299)


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


@pytest.mark.parametrize(("limit", "value"), [("SMALL_ATTEMPTS", 299), ("SMALL_SLOTS", 0), ("SMALL_SECONDS", -1)])
def test_past_any_limit_a_worker_gives_the_same_answer(window, monkeypatch, limit, value):
    at_once = window().json()
    monkeypatch.setattr(questions, limit, value)

    assert window().status_code == 202
    assert "none is alive" in window().json()["waiting"]
    assert ReplayQuestion.objects.count() == 1
    questions.answer_newest()

    assert window().json() == at_once


def test_the_web_process_never_compiles(window, monkeypatch):
    monkeypatch.setattr(questions.simulation, "is_compiled", lambda: False)
    assert window().status_code == 202


def test_the_newest_comes_first_and_the_abandoned_not_at_all(window, large):
    for at in range(3):
        window(at)
    ReplayQuestion.objects.filter(pk=ReplayQuestion.objects.earliest("pk").pk).update(wanted_at=ago(60))

    def answered():
        questions.answer_newest()
        return [row.answer is not None for row in ReplayQuestion.objects.order_by("pk")]

    assert [answered() for _ in range(3)] == [[False, False, True], [False, True, True], [False, True, True]]


def test_a_dead_workers_question_is_taken_over_once_its_lease_ends(window, large):
    window()
    ReplayQuestion.objects.update(due_at=ago(-10), tries=1)
    questions.answer_newest()
    assert window().status_code == 202
    ReplayQuestion.objects.update(due_at=ago(1))
    questions.answer_newest()
    assert window().status_code == 200


def test_a_worker_that_is_stopping_hands_its_question_back(window, large, monkeypatch):
    monkeypatch.setattr(questions, "RENEW_SECONDS", 0)
    for _ in range(questions.MAX_TRIES):
        assert window().status_code == 202
        questions.answer_newest(is_stopping=lambda: True)
    questions.answer_newest()
    assert window().status_code == 200


def test_a_waiting_page_is_told_how_far_the_worker_has_got(window, large, monkeypatch):
    monkeypatch.setattr(questions, "RENEW_SECONDS", 0)
    monkeypatch.setattr(Simulator, "slice_events", 100)
    told = []
    window(10**9)

    questions.answer_newest(is_stopping=lambda: told.append(window(10**9).json()["waiting"]))

    checking = [text for text in told if text.startswith("A worker is first checking")]
    assert len(set(checking)) > 3
    assert checking[-1].endswith(": 99%.")
    assert told[-1].startswith("A worker is simulating this run again: ")


def test_repeated_failure_is_told_and_can_be_tried_again(window, large, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(questions, "answer", run_out_of_memory)
    for _ in range(questions.MAX_TRIES):
        assert window().status_code == 202
        questions.answer_newest()
    assert "could not replay" in window().json()["problem"]
    assert window().status_code == 202


def test_only_so_many_answers_are_kept_and_not_for_long(window, large, monkeypatch):
    monkeypatch.setattr(questions, "MAX_KEPT", 2)
    for at in range(4):
        window(at)
    assert sorted(row.question["arguments"]["at_us"] for row in ReplayQuestion.objects.all()) == [2, 3]
    ReplayQuestion.objects.update(wanted_at=ago(3601))
    questions.tidy()
    assert not ReplayQuestion.objects.exists()
