"""What a Celery task does on a worker, as keys of a policy."""

from typing import Any, NamedTuple

from engine.importing.facts import Basis
from engine.importing.recorded.celery_settings import Task, Worker

_SOFT_LIMIT = "billiard.exceptions.SoftTimeLimitExceeded"
_CATCH_A_SOFT_LIMIT = {"BaseException", "Exception", _SOFT_LIMIT}
_WHOLE_SECONDS_UP_TO_THE_CURVE = {"low": 0, "add": 1}
# What undoes each key for one type, where the policy sets it. `retry.queue` cannot be undone.
PRESET_VALUES: dict[str, Any] = {
    "retry.cap": "none",
    "retry.jitter": "none",
    "retry.round": "none",
    "timeout": "none",
    "delivery.on.timeout": "dead",
    "delivery.ack": "early",
    "limits.rate": "none",
    "limits.ttl": "none",
}


class Rule(NamedTuple):
    """Keys that one of Celery's settings decides together."""

    values: dict[str, Any]
    source: str
    basis: Basis = Basis.REPORTED


def lists_only_the_soft_limit(task: Task) -> bool:
    return set(task.autoretry_for) == {_SOFT_LIMIT}


def retries_by_options(task: Task) -> bool:
    """If not, it retries an error only by its own call of `retry()`, which may pass its own limit and wait."""
    return bool(task.autoretry_for) and not (task.bind and lists_only_the_soft_limit(task))


def _attempts(task: Task, may_retry: bool) -> Rule:
    if not may_retry:
        return Rule({"retry.max_attempts": 1}, "no autoretry_for", Basis.CONFIGURED)
    retries = task.max_retries
    if retries_by_options(task) and task.retry_max_retries is not None:
        retries = task.retry_max_retries
    values = {"retry.max_attempts": "unlimited" if retries is None else int(retries) + 1}
    return Rule(values, "max_retries", Basis.REPORTED if retries_by_options(task) else Basis.CONFIGURED)


def _waits(task: Task) -> Rule:
    if not retries_by_options(task):
        return Rule(
            {"retry.curve": "fixed", "retry.base": task.default_retry_delay}, "default_retry_delay", Basis.CONFIGURED
        )
    if not task.retry_backoff:
        if task.retry_countdown is not None:
            return Rule({"retry.curve": "fixed", "retry.base": task.retry_countdown}, "retry_kwargs")
        return Rule({"retry.curve": "fixed", "retry.base": task.default_retry_delay}, "default_retry_delay")
    # Celery cuts both to whole seconds.
    base, cap = int(max(1, task.retry_backoff)), int(task.retry_backoff_max)
    if cap == 0:
        return Rule({"retry.curve": "fixed", "retry.base": 0}, "retry_backoff_max")
    values: dict[str, Any] = {"retry.curve": "exponential", "retry.base": min(base, cap), "retry.cap": cap}
    if task.retry_jitter:
        values |= {"retry.jitter": _WHOLE_SECONDS_UP_TO_THE_CURVE, "retry.round": 1}
    return Rule(values, "retry_backoff")


def _timeout(task: Task, worker: Worker) -> Rule:
    """Only prefork has both limits. Gevent has the hard one, and the other pools ignore both."""
    soft = (task.soft_time_limit or worker.soft_time_limit) if worker.pool == "prefork" else 0
    hard = (task.time_limit or worker.time_limit) if worker.pool in ("prefork", "gevent") else 0
    if soft and not 0 < hard <= soft:
        caught = _CATCH_A_SOFT_LIMIT.intersection
        is_final = task.autoretry_for and (caught(task.dont_autoretry_for) or not caught(task.autoretry_for))
        return Rule({"timeout": soft, "delivery.on.timeout": "dead" if is_final else "retry"}, "soft_time_limit")
    if hard:
        comes_back = task.acks_late and not task.acks_on_timeout
        return Rule({"timeout": hard, "delivery.on.timeout": "requeue" if comes_back else "dead"}, "time_limit")
    return Rule({}, "no time limit")


def _acknowledgement(task: Task) -> Rule:
    source = "acks_late and reject_on_worker_lost" if task.acks_late and task.reject_on_worker_lost else "acks_late"
    return Rule({"delivery.ack": "late"} if task.acks_late else {}, source)


def _may_retry(task: Task, was_retried: bool) -> bool:
    """`max_retries` alone retries nothing: that takes `autoretry_for`, or a call of `self.retry()`.

    Tasks are bound for many reasons, so one is taken to make that call only if it also sets how to retry.
    """
    is_set = (task.max_retries, task.default_retry_delay) != (Task().max_retries, Task().default_retry_delay)
    return bool(task.autoretry_for or was_retried or (task.bind and is_set))


def rules_of(task: Task, worker: Worker, was_retried: bool) -> dict[str, Rule]:
    """By topic."""
    may_retry = _may_retry(task, was_retried)
    attempts = _attempts(task, may_retry)
    has_waits = was_retried or attempts.values["retry.max_attempts"] != 1
    is_limited = task.rate_limit and not worker.disable_rate_limits
    moves = task.autoretry_for and task.retry_queue
    return {
        "attempts": attempts,
        **({"waits": _waits(task)} if has_waits else {}),
        "retry queue": Rule({"retry.queue": task.retry_queue} if moves else {}, "retry_kwargs"),
        "time limit": _timeout(task, worker),
        "acknowledgement": _acknowledgement(task),
        "rate limit": Rule({"limits.rate": task.rate_limit} if is_limited else {}, "rate_limit"),
        "expiry": Rule({"limits.ttl": task.expires} if task.expires else {}, "expires"),
    }
