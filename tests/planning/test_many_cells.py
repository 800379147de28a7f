import gc
import weakref

import pytest

from engine.planning.many_cells import collector_paused, once_for_each
from engine.spec.retry import Retry


def test_a_value_is_derived_once_for_each_table_and_goes_with_it():
    derive = once_for_each(lambda retry: {retry.base})
    first, second = Retry(base=1), Retry(base=2)
    assert derive(first) is derive(first)
    assert (derive(first), derive(second)) == ({1}, {2})

    derived = weakref.ref(derive(first))
    del first
    assert derived() is None


def test_the_collector_runs_again_after_an_error():
    with pytest.raises(KeyError), collector_paused():
        raise KeyError
    assert gc.isenabled()
