"""An old copy that is acknowledged early, after its job was delivered again."""

from engine.kernel.codes import Logged
from tests.engine.simulating import Run, ends, trace


def delivered_twice(second_pool=(), incidents=(), failures=0, **delivery):
    """Job 1 is prefetched behind job 0 until 7 s. At 5 s its lease ends, and a copy goes behind job 2 until 20 s."""
    pools = [{"name": "first"}, {"name": "second", **dict(second_pool)}]
    rows = (0, 7, 0, "safe"), (0, 10, failures, "job"), (0, 20, 0, "safe")
    policy = {"delivery": {"ack": "early", "prefetch": 1, "lease": 5} | delivery, "retry": {"max_attempts": 9}}
    return trace(*rows, pools=pools, incidents=list(incidents)), policy | {
        "types": {"safe": {"delivery": {"lease": 1000}}}
    }


def lease_ends(case):
    log = Run(*case, logged=True).log
    return (log["time_us"][(log["what"] == Logged.LEASE_ENDED) & (log["job"] == 1)] / 1e6).tolist()


def test_it_ends_the_newest_copys_lease():
    assert lease_ends(delivered_twice()) == [5]
    assert Run(*delivered_twice()).metrics["duplicates"] == 1


def test_a_broker_that_refuses_late_acknowledgements_ignores_it():
    assert lease_ends(delivered_twice(late_ack="refuse"))[:2] == [5, 10]


def test_it_counts_when_a_partition_heals():
    def cut_off(duration):
        return delivered_twice(incidents=[{"kind": "partition", "pool": "first", "at": 1, "duration": duration}])

    assert lease_ends(cut_off(9)) == [5]
    assert lease_ends(cut_off(9.5))[:2] == [5, 10]


def test_the_lease_counts_again_once_no_worker_holds_the_copy():
    """The old copy fails, and the newest runs on a bad worker from 20 to 30 s."""
    assert ends(*delivered_twice({"bad_workers": 1}, failures=1))[1] == 40
