import gc

import pytest

import engine
from experiments import execution
from experiments.models import Experiment
from experiments.traces import receiving
from tests.helpers import SMALL, client_of, run_waiting_pieces

receiving.WAIT_SECONDS = 900  # Whether a small upload gets a 201 must not depend on the machine's load.


def pytest_collection_finish():
    """By default the collector takes a fifth of a page test's time, mostly on walks over modules and the tests."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


@pytest.fixture
def user(django_user_model):
    """An ordinary member of the team, and the author of whatever the fixtures make."""
    return django_user_model.objects.create_user("ada")


@pytest.fixture
def other_user(django_user_model):
    return django_user_model.objects.create_user("bo")


@pytest.fixture
def signed_in(user):
    return client_of(user)


@pytest.fixture
def other_client(other_user):
    return client_of(other_user)


@pytest.fixture
def staff_client(admin_user):
    return client_of(admin_user)


@pytest.fixture
def submitted(user):
    """`submitted(spec)` queues an experiment, given as data or as an `engine.Experiment`."""

    def submit(spec=SMALL, author=user, **options):
        return execution.submit(author, engine.parse(engine.Experiment, spec), **options)

    return submit


@pytest.fixture
def finished(submitted):
    """`finished(spec)` also runs it, and whatever else is waiting, as a worker would."""

    def finish(*args, **options):
        experiment = submitted(*args, **options)
        run_waiting_pieces()
        return Experiment.objects.get(pk=experiment.pk)

    return finish
