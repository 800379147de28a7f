"""What a new form opens with, and the read-only policies that every library holds."""

from typing import Any

# Busy enough for ordering to matter. Its faults last for a time, or the shortest backoff would always win.
SCENARIO: dict[str, Any] = {
    "duration": 1800,
    "job_types": [
        {
            "name": "job",
            "rate": 10,
            "duration": {"dist": "lognormal", "p50": 0.4, "p95": 1.5},
            "fail_rate": 0.05,
            "fault_duration": {"dist": "exponential", "mean": 10},
        }
    ],
    "pools": [{"workers": 4, "concurrency": 2}],
}
POLICY: dict[str, Any] = {"retry": {"max_attempts": 8, "base": 2, "cap": 60}}
A_CHANGE = "my change"  # The copy of `today` that a comparison offers.
ORDERS = ("fifo", "lifo", "sjf")
BACKOFFS = ("fixed", "exp", "eqj")

# By their name in URLs: a policy, and when to choose it.
BUILT_IN: dict[str, tuple[dict[str, Any], str]] = {
    "fixed-delay": (
        {"name": "Fixed delay", "retry": {"max_attempts": 5, "curve": "fixed", "base": 10}},
        "The simplest thing that retries: a baseline for the others.",
    ),
    "jittered-backoff": (
        {"name": "Jittered backoff", "retry": {"max_attempts": 10, "base": 1, "cap": 120, "jitter": "full"}},
        "Spreads retries out, so that they do not return together.",
    ),
    "patient": (
        {"name": "Patient", "retry": {"max_attempts": 20, "base": 5, "cap": 3600, "jitter": "equal"}},
        "Outlasts a long outage, for jobs that may be late but must not be lost.",
    ),
    "fresh-first": (
        {
            "name": "Fresh first",
            "order": "lifo",
            "retry": {"max_attempts": 3, "jitter": "full"},
            "limits": {"ttl": 300},
        },
        "Gives up on old jobs, for work that is worthless when late.",
    ),
    "guarded": (
        {
            "name": "Guarded",
            "timeout": 30,
            "retry": {"max_attempts": 10, "cap": 60, "jitter": "full", "budget": {"ratio": 0.2, "burst": 100}},
            "breaker": {"window": 20, "threshold": 0.5, "cooldown": 30},
        },
        "Protects a struggling dependency from a storm of retries.",
    ),
}
