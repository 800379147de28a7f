from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from experiments.models import ApiToken
from tests.sandbox.driving import QUEUE, Driver


@pytest.fixture
def wait(monkeypatch):
    """Real time stands still, except that `wait(seconds)` moves it on."""
    now = [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: now[0])
    return lambda seconds: now.__setitem__(0, now[0] + timedelta(seconds=seconds))


@pytest.fixture
def new_sandbox(user, wait):
    """`new_sandbox(spec)` makes one over the API, with the user's token."""
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {ApiToken.issue(user, 'test')[1]}"})
    return lambda spec=QUEUE: Driver(client, spec)


@pytest.fixture
def queue(new_sandbox):
    """No jobs, no workers, 2 attempts and a lease of 10 s."""
    return new_sandbox()
