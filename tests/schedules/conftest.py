import pytest

from tests.schedules.scheduling import new_schedule


@pytest.fixture
def schedule(user):
    return new_schedule(user)
