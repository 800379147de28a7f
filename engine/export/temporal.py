"""Temporal: the options of each queue's activities and workers, for the Python SDK."""

from collections.abc import Iterator

from engine.export.backoffs import LONGEST_WAIT, jitter_range, mean_waits, plain_lease, retry_after_errors
from engine.export.target import Data, Fleet, Target, each_alone, indented, number
from engine.spec.policy import QueueRules
from engine.spec.retry import Retry

ASSUMED_TIMEOUT = 3600
# The server takes an interval of 0 to mean its default.
SHORTEST_WAIT = 0.001
RETRIES_MATCHED = 10


def _backoff(retry: Retry) -> Data:
    """An exponential curve through the first of the mean waits and a later one that is still rising."""
    waits = [min(max(wait, SHORTEST_WAIT), LONGEST_WAIT) for wait in mean_waits(retry)]
    first, longest = waits[0], max(waits)
    if longest == first:
        return {"curve": "fixed", "base": first}
    jitter = jitter_range(retry)
    if retry.curve == "exponential" and not (retry.offset or jitter.add or jitter.add_per_retry):
        factor = retry.factor
        longest = LONGEST_WAIT if retry.cap is None else retry.cap * (jitter.low + jitter.high) / 2
    else:
        steps = min(waits.index(longest), RETRIES_MATCHED)
        factor = float(f"{(waits[steps] / first) ** (1 / steps):.3g}")
    return {"base": first, "factor": min(max(factor, 1), 1e9), "cap": min(max(first, longest), LONGEST_WAIT)}


def _fit_one(rules: QueueRules) -> Data:
    retry, lease = retry_after_errors(rules), plain_lease(rules)
    heartbeat = rules.delivery.heartbeat
    beats = lease is not None and heartbeat is not None and heartbeat <= lease
    timeout = min(rules.timeout or (None if beats else lease) or ASSUMED_TIMEOUT, LONGEST_WAIT)
    delivery = {"lease": lease, "heartbeat": heartbeat} if beats and (lease or 0) < timeout else {"lease": timeout}
    return {
        "timeout": timeout,
        "retry": {"max_attempts": retry.max_attempts} | _backoff(retry),
        "delivery": delivery | {"on": {"expiry": "retry"}},
        "limits": {"rate": rules.limits.rate},
    }


def _time(seconds: float | None) -> str:
    return f"timedelta(seconds={number(seconds or 0)})"


def _activity(queue: str, rules: QueueRules) -> Iterator[str]:
    retry = rules.retry
    is_fixed = retry.curve == "fixed"
    yield f"task_queue={queue!r},"
    yield f"start_to_close_timeout={_time(rules.timeout)},"
    if rules.delivery.heartbeat:
        yield f"heartbeat_timeout={_time(plain_lease(rules))},"
    yield "retry_policy=RetryPolicy("
    yield f"    initial_interval={_time(retry.base)},"
    yield f"    backoff_coefficient={1.0 if is_fixed else float(retry.factor)!r},"
    yield f"    maximum_interval={_time(retry.base if is_fixed else retry.cap)},"
    yield f"    maximum_attempts={0 if retry.max_attempts == 'unlimited' else retry.max_attempts},"
    yield "),"


def _worker(fleet: Fleet, queue: str, rules: QueueRules) -> Iterator[str]:
    yield f"task_queue={queue!r},"
    if fleet.concurrency:
        yield f"max_concurrent_activities={fleet.concurrency},"
    if rules.limits.rate:
        yield f"max_task_queue_activities_per_second={number(rules.limits.rate)},"


def _write(fleet: Fleet) -> str:
    parts = ["from datetime import timedelta", "from temporalio.common import RetryPolicy"]
    for queue, rules in fleet.queues.items():
        name = fleet.identifiers[queue]
        parts.append(f"{name}Activity = dict(\n{indented(_activity(queue, rules), 4)}\n)")
        parts.append(f"{name}Worker = dict(\n{indented(_worker(fleet, queue, rules), 4)}\n)")
    return "\n\n".join(parts)


def _notes(fleet: Fleet) -> Iterator[str]:
    first = fleet.identifiers[next(iter(fleet.queues))]
    yield (
        f"For each queue: workflow.execute_activity(job, **{first}Activity) and "
        f"Worker(client, activities=[job], **{first}Worker)."
    )
    yield "An activity that times out keeps its slot until it returns, or heartbeats and heeds the cancellation."
    if len(fleet.queues) > 1:
        yield "A Worker serves one queue, so queues cannot share slots or take precedence. Divide the slots among them."
    for rules in fleet.queues.values():
        if rules.delivery.heartbeat:
            yield f"Call activity.heartbeat() every {number(rules.delivery.heartbeat)} s."
        if rules.limits.rate:
            yield "The server chooses the burst of the rate limit."


TARGET = Target(
    "temporal",
    "1.38 of the Python SDK",
    "queue_policy.py",
    "#",
    each_alone(_fit_one),
    _write,
    _notes,
    {
        "order": "Task queues are exported as first in, first out.",
        "timeout": "Every activity needs a start-to-close timeout. Set one that suits your jobs.",
        "retry": "It multiplies a first wait up to a cap, with no jitter. This curve follows the mean waits.",
        "retry.max_attempts": "An error that is final means no retries at all.",
        "retry.waits_in": "Retries wait in the server.",
        "delivery.lease": "A crash is noticed only when the heartbeat or start-to-close timeout ends.",
        "delivery.heartbeat": "Heartbeats help only if their timeout is the shorter one.",
        "delivery.ack": "An activity is reported when it ends.",
        "delivery.max_redeliveries": "Every delivery uses up an attempt.",
        "delivery.on.crash": "A crash is noticed only through a timeout.",
        "delivery.on.*": "Every failure and timeout backs off.",
        "delivery.prefetch": "A worker takes a job only for a free slot.",
        "delivery.poll": "Workers long-poll.",
        "limits.ttl": "Its schedule-to-close timeout is not the same: that also ends running attempts.",
        "limits.burst": "The server chooses the burst.",
        "limits.concurrency": "It limits each worker, not the queue.",
        "weights": "A Worker serves one queue.",
    },
)
