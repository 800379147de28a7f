from contextlib import ExitStack

import pytest

from benchmarks.redis_recording.systems import Application


@pytest.fixture
def application(tmp_path):
    with ExitStack() as stack:
        yield lambda system: stack.enter_context(Application(system, tmp_path))
