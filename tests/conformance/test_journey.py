"""The journey's own account of a real run, and its rules for a miss."""

import pytest

from benchmarks.conformance.journey.comparing import ALL, Figure, Row, misses, wrong_counts
from benchmarks.conformance.journey.traffic import JobType, Traffic
from benchmarks.conformance.service import Attempt


def lost(real, foreseen, spread=0):
    return Row({ALL: Figure(True, [real], foreseen, foreseen - spread, foreseen + spread)}, {ALL: p95(1, 1)})


def p95(real, foreseen, high=None):
    return Figure(False, [real], foreseen, foreseen, high or foreseen)


def test_a_job_whose_parent_was_lost_is_not_lost_itself():
    traffic = Traffic.draw([JobType("pay", 1, rate=0.1), JobType("mail", 1, follows="pay")], seconds=20, seed=1)
    ends = [("pay:0", 30, "error"), ("pay:0", 40, "ok"), ("pay:1", 41, "error"), ("mail:0", 42, "ok")]
    outcomes = traffic.outcomes([Attempt(job, "0", end - 1, end, outcome) for job, end, outcome in ends])
    assert outcomes == {"pay": (1, [40 - traffic.jobs["pay", 0].at]), "mail": (0, [2])}


@pytest.mark.parametrize(("real", "foreseen", "agrees"), [(5, 8, True), (5, 9, False), (50, 55, True), (50, 56, False)])
def test_lost_jobs_may_be_off_by_a_tenth_or_three_whatever_the_spread(real, foreseen, agrees):
    assert lost(real, foreseen, spread=20).lost[ALL].agrees == agrees


def test_a_p95_may_be_off_by_a_quarter_or_lie_among_the_replications():
    assert [each.agrees for each in (p95(8, 6), p95(8, 5), p95(8, 5, high=9))] == [True, False, True]


def test_policies_that_really_differ_must_come_in_the_foreseen_order():
    assert list(misses({"a": lost(10, 13), "b": lost(14, 12)})) == ["The order by lost: a is below b"]
    assert not list(misses({"a": lost(10, 13), "b": lost(13, 12)}))


def test_the_short_check_fails_if_the_change_did_nothing():
    assert not list(wrong_counts({"today": lost(5, 10, spread=3), "changed": lost(25, 25)}))
    assert len(list(wrong_counts({"today": lost(9, 10), "changed": lost(10, 25)}))) == 2
