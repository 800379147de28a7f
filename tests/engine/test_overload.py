"""A cell is overloaded if it cannot keep up with its steady traffic, whatever else piles up."""

import pytest

from tests.engine.overload_cases import CASES, flag

# An excess of a few per cent, or one that is small beside a quota, is within the luck of a few runs.
SUBTLE = {"steady 1.05", "quota, backlog 1.25"}


@pytest.mark.parametrize("name", [name for name in CASES if name not in SUBTLE])
def test_one_replication_tells_a_clear_case(name):
    assert flag(name, 1) is CASES[name][2]


@pytest.mark.parametrize("name", sorted(SUBTLE))
def test_more_replications_tell_a_subtle_case(name):
    assert flag(name, 10)


@pytest.mark.parametrize("name", ["short run 0.95", "short run 0.99", "heavy tail 0.99", "random bursts 0.99"])
def test_many_replications_do_not_take_a_queue_that_is_filling_for_overload(name):
    assert not flag(name, 1000)


def test_the_luck_of_many_queues_does_not_add_up():
    assert not flag("200 queues 0.98", 100)
