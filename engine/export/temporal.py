"""Temporal: the options of each queue's activities and workers, for the Python SDK."""

from collections.abc import Iterator

from engine.export.backoffs import LONGEST_WAIT, jitter_range, mean_waits, plain_lease, retry_after_errors
from engine.export.fleet import Section
from engine.export.target import Configuration, Data, Target, each_alone
from engine.export.text import indented, number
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
    jitter = jitter_range(retry)
    is_exponential = retry.curve == "exponential" and not (retry.offset or jitter.add or jitter.add_per_retry)
    # With one retry it stays exponential, so that a change of their number changes nothing else.
    if longest == first and not (is_exponential and len(waits) == 1 and retry.base >= SHORTEST_WAIT):
        return {"curve": "fixed", "base": first}
    if is_exponential:
        factor = retry.factor
        longest = LONGEST_WAIT if retry.cap is None else retry.cap * (jitter.low + jitter.high) / 2
    else:
        steps = min(waits.index(longest), RETRIES_MATCHED)
        factor = float(f"{(waits[steps] / first) ** (1 / steps):.3g}")
    return {"base": first, "factor": min(max(factor, 1), 1e9), "cap": min(max(first, longest), LONGEST_WAIT)}


def _fit_one(rules: QueueRules, _workers: int) -> Data:
    retry, lease = retry_after_errors(rules), plain_lease(rules)
    heartbeat = rules.delivery.heartbeat
    beats = lease is not None and heartbeat is not None and heartbeat <= lease
    timeout = min(rules.timeout or (None if beats else lease) or ASSUMED_TIMEOUT, LONGEST_WAIT)
    if not (beats and (lease or 0) < timeout):
        lease, heartbeat = timeout, None
    # A lease alone stands for a start-to-close timeout that the activity does not heed.
    is_heeded = rules.timeout is not None or lease != plain_lease(rules) or heartbeat is not None
    limits = rules.limits
    return {
        "timeout": timeout if is_heeded else None,
        "retry": {"max_attempts": retry.max_attempts} | _backoff(retry),
        "delivery": {"lease": lease, "heartbeat": heartbeat},
        "limits": {} if limits.per == "key" else {"rate": limits.rate, "per": limits.per},
    }


def duration(seconds: float | None) -> str:
    return f"timedelta(seconds={number(seconds or 0)})"


def start_to_close(rules: QueueRules) -> float:
    return rules.timeout or plain_lease(rules) or 0


def _activity(queue: str, rules: QueueRules) -> Iterator[str]:
    retry = rules.retry
    is_fixed = retry.curve == "fixed"
    yield f"task_queue={queue!r},"
    yield f"start_to_close_timeout={duration(start_to_close(rules))},"
    if rules.delivery.heartbeat:
        yield f"heartbeat_timeout={duration(plain_lease(rules))},"
    yield "retry_policy=RetryPolicy("
    yield f"    initial_interval={duration(retry.base)},"
    yield f"    backoff_coefficient={1.0 if is_fixed else float(retry.factor)!r},"
    yield f"    maximum_interval={duration(retry.base if is_fixed else retry.cap)},"
    yield f"    maximum_attempts={0 if retry.max_attempts == 'unlimited' else retry.max_attempts},"
    yield "),"


def _worker(configuration: Configuration, queue: str, rules: QueueRules) -> Iterator[str]:
    fleet = configuration.fleet
    yield f"task_queue={queue!r},"
    if concurrency := configuration.concurrency_of(queue):
        yield f"max_concurrent_activities={concurrency},"
    if rules.limits.rate:
        scope = "" if rules.limits.per == "worker" else "task_queue_"
        yield f"max_{scope}activities_per_second={number(rules.limits.rate)},"
    # At its default of 0, every deploy cancels the running activities and uses up an attempt of each.
    graces = [grace for pool in fleet.pools_of(queue) if (grace := fleet.grace(pool)) is not None]
    longest = max(start_to_close(each) for each in (rules, *configuration.of_types_in(queue).values()))
    yield f"graceful_shutdown_timeout={duration(max(graces, default=longest))},"


def _options(section: Section, suffix: str, options: Iterator[str]) -> str:
    return f"# For {section.title}.\n{section.identifier}{suffix} = dict(\n{indented(options, 4)}\n)"


def _write(configuration: Configuration) -> str:
    parts = ["from datetime import timedelta", "from temporalio.common import RetryPolicy"]
    for section, rules in configuration.rules.items():
        parts.append(_options(section, "Activity", _activity(section.queue, rules)))
        if section.job_type is None:
            parts.append(_options(section, "Worker", _worker(configuration, section.queue, rules)))
    return "\n\n".join(parts)


def _notes(configuration: Configuration) -> Iterator[str]:
    first = configuration.fleet.sections[0].identifier
    yield (
        f"For each queue: Worker(client, activities=[job], **{first}Worker). For each job, with the options of its "
        f"type or else of its queue: workflow.execute_activity(job, **{first}Activity)."
    )
    yield "An activity that times out keeps its slot until it returns, or heartbeats and heeds the cancellation."
    yield "Your platform must let a stopping worker run for its graceful_shutdown_timeout."
    if len(configuration.of_queues) > 1:
        yield "A Worker serves one queue, so queues cannot share slots or take precedence. Divide the slots among them."
    for section, rules in configuration.rules.items():
        if rules.delivery.heartbeat:
            yield f"For {section.title}, call activity.heartbeat() every {number(rules.delivery.heartbeat)} s."
        if rules.limits.rate and rules.limits.per == "fleet":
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
        "limits.*": "It limits the rate of a task queue or of a worker, and an activity waits for it.",
        "unique": "A workflow's id can stand in for a key. An activity has none.",
        "weights": "A Worker serves one queue.",
    },
    type_keys=("timeout", "retry", "delivery.lease", "delivery.heartbeat"),
)
