import heapq

import numpy as np
import pytest

from queuelab_site.recording.sidekiq.pairing import NOBODY, Ending, Pairer, Starts
from queuelab_site.recording.sidekiq.parents import Child, Span, parents_of

MEDIANS = np.array([0.05, 0.3, 2])


def _busy_process(spread, seconds=60, threads=10):
    """Each thread takes a job in the instant that it ends one, so every start ties with an end."""
    rng, free, rows = np.random.default_rng(0), list(np.arange(threads) / 100), []
    while (start := heapq.heappop(free)) < seconds:
        kind = rng.choice(3, p=[0.5, 0.4, 0.1])
        heapq.heappush(free, end := start + MEDIANS[kind] * np.exp(spread * rng.normal()))
        rows.append((start, kind, end))
    return map(np.array, zip(*rows, strict=True))


def _pair(start, kind, end, seconds=60):
    beats = np.arange(3.0, seconds, 10)
    listed = np.where((start[:, None] < beats) & (beats < end[:, None]), beats, start[:, None]).max(axis=1)
    latest = np.append(beats + 0.25, np.inf)[np.searchsorted(beats, listed + 0.5)]
    fetches = np.sort(end[end < seconds])
    starts = Starts(start, kind, listed, latest, np.full(len(start), NOBODY))
    return Pairer().pair(starts, fetches, np.full(len(fetches), NOBODY), seconds)


@pytest.mark.parametrize(("spread", "tolerance"), [(0.01, 0.02), (0.5, 0.15)])
def test_each_type_gets_back_its_run_times(spread, tolerance):
    start, kind, end = _busy_process(spread)
    paired = _pair(start, kind, end)

    is_over = paired.ending == Ending.FETCH
    assert sorted(paired.time[is_over]) == sorted(end[end < 60])
    assert (paired.time > start).all()
    for each in range(3):
        real = (end - start)[(kind == each) & (end < 60)]
        assert (paired.time - start)[is_over & (kind == each)].mean() == pytest.approx(real.mean(), rel=tolerance)


def test_the_type_that_is_always_running_and_ends_soonest_is_the_parent():
    orders = [Span(10.0 * n, 10.0 * n + 1, f"order{n}", "Order") for n in range(6)]
    others = [Span(0, 100, "import", "Import"), Span(0.8, 0.95, "ping", "Ping")]
    mails = [Child(each.end - 0.1, f"mail{n}", "Mail") for n, each in enumerate(orders)]

    assert [parent for _, parent in parents_of(mails, orders + others)] == [each.uuid for each in orders]
    assert not list(parents_of(mails[:1], orders + others))  # One child does not tell three types apart.
