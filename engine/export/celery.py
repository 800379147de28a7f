"""Celery: app settings, and a base class for the tasks of each queue."""

from collections.abc import Iterator, Sequence
from math import ceil

from engine.export.backoffs import curve_of, jitter_range, mean_waits, plain_lease, retry_after_errors
from engine.export.target import Data, Fleet, Target, indented, longest_delay, number, quoted
from engine.planning.retry_waits import retry_schedule
from engine.spec.policy import QueueRules
from engine.spec.retry import Retry
from engine.spec.values import MAX_COUNT, MAX_SECONDS

DEFAULT_VISIBILITY_TIMEOUT = 3600
DEFAULT_BACKOFF_MAX = 600
WHOLE_SECONDS_UP_TO_THE_CURVE = {"low": 0, "high": 1, "add": 1}


def _backoff(retry: Retry) -> Data:
    jitter = jitter_range(retry)
    has_jitter = jitter.high > jitter.low or bool(jitter.add or jitter.add_per_retry)
    waits = curve_of(retry) if has_jitter else mean_waits(retry)
    if len(set(waits)) == 1 and not (has_jitter and waits[0] >= 1):
        return {"curve": "fixed", "base": waits[0]}
    doubles = retry.curve == "exponential" and retry.factor == 2
    cap = retry.cap if retry.cap is not None and (doubles or retry.cap <= max(waits)) else max(waits)
    if retry.max_attempts == "unlimited" and cap >= MAX_SECONDS:
        cap = DEFAULT_BACKOFF_MAX
    backoff = {"base": max(1, round(waits[0])), "cap": max(1, round(cap))}
    return backoff | ({"jitter": WHOLE_SECONDS_UP_TO_THE_CURVE, "round": 1} if has_jitter else {})


def _retry(rules: QueueRules) -> Data:
    retry = retry_after_errors(rules)
    return {"max_attempts": retry.max_attempts, "waits_in": "worker"} | _backoff(retry)


def _longest_wait(retry: Retry) -> float:
    return max(curve_of(retry))


def _fit(everyone: Sequence[QueueRules], countdown: float) -> list[Data]:
    delivery, retries = everyone[0].delivery, [_retry(rules) for rules in everyone]
    longest = max(countdown, *(_longest_wait(Retry(**retry)) for retry in retries))
    lease = None if delivery.heartbeat else plain_lease(everyone[0])
    # A lease that was safe while retries waited in the broker would now make every long wait run twice.
    if lease is None or (lease <= longest and any(rules.retry.waits_in != "worker" for rules in everyone)):
        lease = min(max(DEFAULT_VISIBILITY_TIMEOUT, ceil(2 * longest)), MAX_SECONDS)
    shared = {"lease": lease, "ack": delivery.ack, "prefetch": delivery.prefetch, "max_redeliveries": "unlimited"}
    return [
        {
            "timeout": rules.timeout,
            "retry": retry,
            "delivery": shared
            | {"on": {"timeout": "dead" if rules.delivery.on.timeout == "dead" else "retry", "deploy": "crash"}},
            "limits": {"ttl": rules.limits.ttl or None},
        }
        for rules, retry in zip(everyone, retries, strict=True)
    ]


def _settings(fleet: Fleet) -> Iterator[str]:
    delivery = fleet.policy.delivery
    is_late = delivery.ack == "late"
    yield f"task_acks_late={is_late},"
    if is_late:
        yield "task_reject_on_worker_lost=True,"
    # The window counts what is unacknowledged, which with acks_late includes the running tasks.
    yield f"worker_prefetch_multiplier={min(max(1, delivery.prefetch + is_late), MAX_COUNT)},"
    if delivery.prefetch == 0 and not is_late:
        yield "worker_disable_prefetch=True,"
    if fleet.concurrency:
        yield f"worker_concurrency={fleet.concurrency},"
    lease = number(plain_lease(fleet.policy) or 0)
    yield "broker_transport_options={"
    yield from ("    **app.conf.broker_transport_options,", f'    "visibility_timeout": {lease},', "},")


def _task_options(queue: str, rules: QueueRules) -> Iterator[str]:
    retry = rules.retry
    if queue != "default":
        yield f"queue = {queue!r}"
    yield "autoretry_for = (Exception,)"
    yield f"max_retries = {None if retry.max_attempts == 'unlimited' else retry.max_attempts - 1}"
    if retry.curve == "fixed":
        yield f"default_retry_delay = {number(retry.base)}"
    else:
        yield f"retry_backoff = {number(retry.base)}"
        yield f"retry_backoff_max = {number(retry.cap or 0)}"
        yield f"retry_jitter = {retry.jitter != 'none'}"
    if rules.timeout:
        yield f"{'time_limit' if rules.delivery.on.timeout == 'dead' else 'soft_time_limit'} = {number(rules.timeout)}"
    if rules.limits.ttl:
        yield f"expires = {number(rules.limits.ttl)}"


def _write(fleet: Fleet) -> str:
    classes = [
        f"class {fleet.identifiers[queue]}Task(app.Task):\n{indented(_task_options(queue, rules), 4)}"
        for queue, rules in fleet.queues.items()
    ]
    opening = "from celery import Celery\n\napp = Celery()  # Or your own app.\n"
    return "\n\n\n".join([f"{opening}app.conf.update(\n{indented(_settings(fleet), 4)}\n)", *classes])


def _notes(fleet: Fleet) -> Iterator[str]:
    first = fleet.identifiers[next(iter(fleet.queues))]
    yield f"Give each task the base class of its queue: @app.task(base={first}Task). The broker is Redis."
    lease = plain_lease(fleet.policy) or 0
    if len(fleet.queues) > 1:
        yield 'A worker takes its queues in turn, not in order of precedence. It calls the default queue "celery".'
    if fleet.policy.delivery.ack == "late":
        yield "A task that kills its process is delivered again at once, without limit."
        yield "A task that runs for longer than the visibility timeout runs twice."
    if lease < DEFAULT_VISIBILITY_TIMEOUT:
        yield "Celery looks for tasks past their visibility timeout only about every 100 s."
    if longest_delay(fleet.setup) >= lease:
        yield "A task's countdown outlasts the visibility timeout, so it runs more than once."
    for queue, rules in fleet.queues.items():
        if rules.timeout and rules.delivery.on.timeout != "dead":
            yield "A soft time limit is an exception inside the task, which code that is stuck in C does not see."
        if retry_schedule(rules.retry, 1) and _longest_wait(rules.retry) >= lease:
            yield f"A retry on {quoted(queue)} can wait past the visibility timeout, and then runs more than once."


TARGET = Target(
    "celery",
    "5.7",
    "queue_policy.py",
    "#",
    _fit,
    _write,
    _notes,
    {
        "order": "A queue is first in, first out. Separate queues can stand in for priorities.",
        "retry": "It waits a fixed time, or doubles from whole seconds up to a cap, with no jitter or a draw of whole "
        "seconds from 0 to the curve.",
        "retry.max_attempts": "An error that is final means no retries at all.",
        "retry.waits_in": "A worker holds each retry, unacknowledged, until it is due.",
        "delivery.lease": "All queues share one fixed visibility timeout, which must outlast the longest wait.",
        "delivery.heartbeat": "The visibility timeout is never renewed.",
        "delivery.ack": "All queues of a worker share its prefetch window, which depends on this.",
        "delivery.prefetch": "All queues of a worker share its prefetch window.",
        "delivery.max_redeliveries": "Redeliveries are not counted.",
        "delivery.on.crash": "The jobs of a dead worker return only after the visibility timeout.",
        "delivery.on.deploy": "A worker that is stopping never hands back a running task.",
        "delivery.on.*": "An error backs off, a timeout backs off or is final, and an expired job is ready at once.",
        "delivery.poll": "Workers block on Redis.",
        "limits.rate": "Its rate_limit counts each task type on each worker apart, not a queue's starts.",
        "autoscale": "It scales the processes of a worker, not the workers. That takes KEDA or the like.",
    },
)
