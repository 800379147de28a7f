import pytest

from engine.metrics import METRICS
from engine.results.showing import show_estimate, show_margin, show_part
from engine.units import show_share


@pytest.mark.parametrize(
    ("metric", "value", "interval", "shown", "margin"),
    [
        ("latency_p95", 4.3217, (4.13, 4.52), "4.3 s", "±0.2"),
        ("latency_p95", 4.3217, (4.31, 4.34), "4.32 s", "±0.02"),
        ("latency_p95", 4.3217, (4.3217, 4.3217), "4.32 s", ""),
        ("latency_p95", 6738, (6100, 7300), "110 min", "±10"),
        ("wait_mean", 4.83, (3.91, 9.14), "4.8 s", "(3.9 to 9.1)"),
        ("lost", 18_062.4, (17_930, 18_190), "18,100", "±100"),
        ("lost", 2.33, (0.6, 4.4), "2", "±2"),
        ("lost", 0.35, (0.1, 0.7), "1 in 27,000", ""),
        ("lost", 0, (0, 0.37), "0", ""),
        ("crashes", 0.35, (0.1, 0.7), "1 in 3 runs", ""),
        ("batch_size_mean", 2.3312, None, "2.33", ""),
        ("throughput", 0.000013458, None, "1.16/d", ""),
        ("throughput", 1e-7, None, "1 per 116 d", ""),
        ("on_time", 0.99962, (0.99, 1), "99.96%", "±1"),
        ("utilization", 8e-7, None, "<0.01%", ""),
    ],
)
def test_figures_have_the_digits_that_their_intervals_support(metric, value, interval, shown, margin):
    assert show_estimate(METRICS[metric], value, interval, jobs=9386) == shown
    assert show_margin(METRICS[metric], value, interval) == margin


def test_shares():
    assert [show_part(count, 24_000) for count in (0, 0.35, 3100, 23_990, 24_000)] == [
        *("none", "1 in 69,000", "13%", "99.96%", "100%")
    ]
    assert [*map(show_share, (0.999648, 1 - 1e-9))] == ["99.96%", "99.9999%"]
