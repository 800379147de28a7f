"""A policy in a sentence."""

import pytest

import engine
from engine.explain.describe import describe_policy
from engine.spec.policy import Policy


@pytest.mark.parametrize(
    ("policy", "phrase"),
    [
        ({"lifo_above": 100}, "Oldest first, but newest first above 100 ready;"),
        ({"limits": {"rate": "100/min", "per": "worker"}}, "; 100 starts/min for each worker."),
        ({"limits": {"rate": "20/min", "window": 60}}, "; 20 starts in each window of 60 s."),
        ({"limits": {"concurrency": 1, "per": "key", "throttled": "drop"}}, "at once for each key; drops jobs over"),
        ({"unique": {}}, "; merges duplicates until a job ends."),
        ({"unique": {"ttl": 30}}, "; merges duplicates for 30 s."),
        ({"in_order": True, "partitions": {"count": 12}}, "; in order for each key; 12 partitions."),
        ({"retry": {"queue": "later", "obey_retry_after": True}}, "; retries go to later; obeys Retry-After."),
        ({"types": {"mail": {"timeout": 5}}}, "; own settings for mail jobs."),
        ({"autoscale": {"like": "keda"}}, "; autoscales like KEDA from 0 to 100 workers."),
        ({"autoscale": {"like": "lambda"}}, "; autoscales like Lambda."),
        (
            {"autoscale": [{"pool": "a", "max": 9, "signal": "age", "target": 30}]},
            "a from 1 to 9 workers aiming at a wait of 30 s.",
        ),
        ({"platform": {"worker_choice": "longest_waiting_slot"}}, "no timeout; the longest-waiting slot first."),
        (
            {"platform": {"worker_choice": "longest_waiting", "poll_backoff": True}},
            "; the longest-waiting worker first.",
        ),
        ({"preset": "dramatiq"}, "; polls sooner after a job"),
        ({"preset": "bullmq"}, "; only workers check leases"),
        ({"preset": "celery", "timeout": 5}, "; a timeout rests its slot for 250 ms"),
        ({"preset": "sidekiq", "platform": {"scaler": "lambda"}}, "Sidekiq, changed: "),
    ],
)
def test_each_mechanism_has_its_words(policy, phrase):
    assert phrase in describe_policy(engine.parse(Policy, policy))
