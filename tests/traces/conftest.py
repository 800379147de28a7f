import pytest

from experiments.traces import library
from tests.traces.files import CLEAN


@pytest.fixture
def uploaded(user):
    return lambda text=CLEAN, name="orders": library.add(user, text.encode(), "", library.Upload(name=name))
