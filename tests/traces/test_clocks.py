"""Clocks that are coarse, that have no date, or that say "never"."""

import numpy as np
import pytest

from engine import SpecError
from tests.traces.files import T, jobs_in, jobs_of, read, skipped_in


def arrivals(times, duration, name="created_at"):
    return f"{name},duration_s\n" + "".join(f"{time},{duration}\n" for time in times)


def mean_wait(at, duration):
    ahead = np.arange(len(at)) * duration - at
    return (ahead - np.minimum.accumulate(ahead)).mean()


@pytest.mark.parametrize(("tick", "rate"), [(1, 200), (1, 0.7), (60, 3), (0.01, 1000)])
def test_jobs_wait_as_they_did_before_their_times_were_rounded(tick, rate):
    at = np.sort(np.random.default_rng(3).uniform(0, 30_000 / rate, 30_000))
    duration = 0.6 / rate
    text = arrivals((T + at // tick * tick).round(2), duration)
    trace, report = read(text)
    assert mean_wait(trace.at_us / 1e6, duration) == pytest.approx(mean_wait(at, duration), rel=0.08)
    assert report.span == pytest.approx((at[-1] // tick - at[0] // tick) * tick)
    assert "Arrivals are recorded only to" in report.notes[0].message
    assert jobs_in(text) == jobs_of(trace)


UNEVEN = np.repeat(np.arange(60), np.arange(60) % 7 + 1)


@pytest.mark.parametrize(
    ("times", "duration", "name"),
    [
        (T + UNEVEN[:99], 0.1, "created_at"),
        (UNEVEN, 0.1, "at"),
        (UNEVEN, 0.1, "arrival"),
        (T + UNEVEN, 500, "created_at"),
        (T + np.arange(200), 0.1, "created_at"),
        (T + np.repeat(np.arange(30) * 60, 20), 0.1, "created_at"),
        (T + np.repeat(np.arange(30) ** 2 * 3 + np.arange(30) % 2, 20), 0.1, "created_at"),
    ],
    ids=["few", "at", "arrival", "long jobs", "even", "a schedule", "bursts"],
)
def test_times_that_stay_as_written(times, duration, name):
    assert [job[0] for job in jobs_in(arrivals(times, duration, name))] == (times - times[0]).tolist()


def test_jobs_shorter_than_a_tick_take_their_mean():
    kinds = {"short": 0.2, "middling": 1.5, "long": 30.5}
    starts = T + np.arange(200) * 3.1 + 0.05
    rows = [f"{int(start)},{int(start + took)},{kind}\n" for kind, took in kinds.items() for start in starts]
    trace, report = read("start,end,type\n" + "".join(rows))
    assert {job[1:3] for job in jobs_of(trace)} == {(0.2, "short"), (1.5, "middling"), (30, "long"), (31, "long")}
    assert "too coarse" in str(report.notes)


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        ("23:00 23:30 01:00", [0, 0.5, 2]),
        ("01:00 23:30 23:00", [0, 0.5, 2]),
        ("05:00 21:00 04:00 22:00", [0, 1, 7, 8]),
        ("12:00 22:00 08:00 19:00 01:00", [0, 10, 20, 31, 37]),
        ("08:00 21:00", [0, 13]),
    ],
)
def test_times_of_day(times, hours):
    assert [job[0] / 3600 for job in jobs_in(arrivals([f"{time}:00" for time in times.split()], 1, "time"))] == hours


def test_a_job_that_runs_through_midnight():
    text = "queued,started,ended\n23:59:50,23:59:58,00:00:03\n23:59:59,00:00:03,00:00:04\n00:00:01,00:00:04,00:00:06\n"
    assert [job[:2] for job in jobs_in(text)] == [(0, 5), (9, 1), (11, 2)]


@pytest.mark.parametrize("never", ["1970-01-01T00:00:00Z", "1970-01-01 01:00:00", "1969-12-31 19:00:00"])
def test_the_start_of_1970_means_never(never):
    real = "2025-01-01T00:00:00Z"
    trace, report = read(f"queued,started,ended\n{real},{never},{real}\n{never},,\n")
    assert jobs_of(trace) == [(0, None, "", 0)]
    assert skipped_in(report) == [(3, "has no arrival time")]


@pytest.mark.parametrize(("first", "duration"), [(T + 1, 1), (0, None)])
def test_zeros_among_epoch_times_mean_never(first, duration):
    text = f"queued,started,ended\n{T},{first},{T + 2}\n{T + 2},0,{T + 4}\n{T + 3},0,0\n"
    assert [job[:2] for job in jobs_in(text)] == [(0, duration), (2, None), (3, None)]


def test_no_job_lasts_since_1970():
    with pytest.raises(SpecError, match="line 2 lasts for decades"):
        read("start,end\n1970-01-01 00:00:00,2025-03-14 10:00:00\n")


def test_a_trace_may_be_dated_from_1970():
    assert [job[0] for job in jobs_in("queued\n1970-01-01 00:00:00\n1970-01-03 00:00:00\n")] == [0, 172_800]


def test_a_start_long_before_the_arrival_gives_no_duration():
    real, end = "2025-01-01 00:00:00", "2025-01-01 00:00:01"
    _, report = read(f"queued,started,ended\n{real},{real},{end}\n{real},2000-01-01 00:00:00,{end}\n")
    assert (report.duration_mean, skipped_in(report)) == (1, [(3, "starts days before it arrives")])
