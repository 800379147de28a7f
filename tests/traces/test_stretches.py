"""Cuts leave busy periods whole."""

import numpy as np
import pytest

from engine.traces.stretches import cuts_us, reference_waits_us

SECOND = 10**6


def test_reference_waits_by_hand():
    # Four jobs in 16 s at half load take 2 s each.
    at = np.array([0, 1, 1, 12]) * SECOND
    assert reference_waits_us(at, np.full(4, 7), 0.5) / SECOND == pytest.approx([0, 1, 3, -6])


def test_steady_jobs_are_cut_to_the_length():
    at = np.cumsum(np.random.default_rng(1).exponential(SECOND, 100_000)).astype(np.int64)
    lengths = np.diff(cuts_us(at, np.full(len(at), SECOND), 1000 * SECOND)) / SECOND
    assert lengths.min() >= 500
    assert lengths.mean() == pytest.approx(1000, rel=0.25)


@pytest.mark.parametrize("duration", [SECOND, -1])
def test_no_cut_falls_in_the_backlog_of_a_batch(duration):
    # Each batch is 45% of a period's capacity, as the steady jobs are, so it takes over 800 s to work off.
    at = np.sort(np.append(np.arange(10_000), np.repeat(np.arange(10) * 1000, 1000))) * SECOND
    cuts = cuts_us(at, np.full(len(at), duration), 10 * SECOND)[1:-1] // SECOND
    assert len(cuts) > 100
    assert ((cuts % 1000 > 750) | (cuts % 1000 == 0)).all()


@pytest.mark.parametrize("at", [[0], [0, 0, 0], [5, 5], [0, 1], [7, 9, 2000]])
@pytest.mark.parametrize("duration", [0, -1, 3])
@pytest.mark.parametrize("length", [0, 1, 10**15])
def test_cuts_rise_from_zero_to_past_the_last_arrival(at, duration, length):
    cuts = cuts_us(np.array(at), np.full(len(at), duration), length)
    assert cuts[0] == 0
    assert cuts[-1] > at[-1]
    assert (np.diff(cuts) > 0).all()
