"""Picks the settings out of a worker's answers, which also hold addresses, secrets and jobs' arguments."""

import ast
import re
from fnmatch import fnmatchcase
from typing import Any

from celery.utils.time import rate

from engine.importing.recorded.celery_settings import Task, Transport

_FLAGS = (
    "retry_jitter",
    "acks_late",
    "acks_on_failure_or_timeout",
    "acks_on_timeout",
    "reject_on_worker_lost",
    "send_events",
)
_NUMBERS = (
    "max_retries",
    "default_retry_delay",
    "retry_backoff",
    "retry_backoff_max",
    "soft_time_limit",
    "time_limit",
    "expires",
)
_CLASSES = ("autoretry_for", "dont_autoretry_for")
# `retry_kwargs` is last, since it can hold any text.
TASK_ATTRIBUTES = (*_FLAGS, *_NUMBERS, *_CLASSES, "rate_limit", "queue", "run", "retry_kwargs")
# A worker gives "name [key=value key=value]", in the order asked, without the attributes that are None.
_TASK = re.compile(
    r"(?P<name>.*?) \[" + "".join(f"(?: ?{key}=(?P<{key}>.*?))?" for key in TASK_ATTRIBUTES) + r"\]", re.S
)


def _number(value: Any) -> float | None:
    try:
        number = float({"True": 1, "False": 0}.get(value, value))
    except (TypeError, ValueError):
        return None
    return number if 0 <= number < 1e15 else None


def _retry_kwargs(text: str) -> dict[str, Any]:
    try:
        # An object's repr is not Python, and says nothing that is kept.
        table = ast.parse(re.sub(r"<[^<>]*>+", "None", text), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return {}
    pairs = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ()
    given = {k.value: v.value for k, v in pairs if isinstance(k, ast.Constant) and isinstance(v, ast.Constant)}
    return {
        "retry_max_retries": _number(given.get("max_retries")),
        "retry_countdown": _number(given.get("countdown")),
        "retry_queue": given.get("queue"),
    }


def _task(given: dict[str, str], routed_to: str | None) -> Task:
    fields: dict[str, Any] = {key: given[key] not in ("False", "0") for key in _FLAGS if key in given}
    fields.setdefault("acks_on_timeout", fields.get("acks_on_failure_or_timeout"))  # Its name before Celery 5.7.
    fields |= {key: _number(given.get(key)) for key in _NUMBERS}
    fields |= {key: re.findall(r"<class '([^']+)'>", given.get(key, "")) for key in _CLASSES}
    fields |= _retry_kwargs(given.get("retry_kwargs", "{}"))
    fields["rate_limit"] = rate(given.get("rate_limit"))
    fields["bind"] = given.get("run", "").startswith("<bound method")
    fields["queue"] = given["queue"] if re.fullmatch(r"[^<]+", given.get("queue", "")) else routed_to
    known = {key: value for key, value in fields.items() if value is not None}
    return Task.model_validate({"max_retries": None} | known)


def tasks(registered: list[str], routes: dict[str, str]) -> dict[str, Task]:
    found = {}
    for match in filter(None, map(_TASK.fullmatch, registered)):
        given = {key: value for key, value in match.groupdict().items() if value is not None}
        name = given["name"]
        by_pattern = (queue for pattern, queue in routes.items() if fnmatchcase(name, pattern))
        found[name] = _task(given, routes.get(name) or next(by_pattern, None))
    return found


def _setting(conf: dict[str, Any], pattern: str) -> Any:
    """Under its new name, its old one, or either with a namespace such as Django's CELERY_, which wins."""
    keys = [key for key in conf if re.search(f"(^|_){pattern}$", key, re.IGNORECASE)]
    return conf[max(keys, key=len)] if keys else None


def app_settings(conf: dict[str, Any]) -> dict[str, Any]:
    multiplier = _number(_setting(conf, "(worker|celeryd)_prefetch_multiplier"))
    routes = _setting(conf, "(task|celery)_routes")
    targets = routes.items() if isinstance(routes, dict) else ()
    queues = {name: to.get("queue") if isinstance(to, dict) else to for name, to in targets}
    return {
        "prefetch_multiplier": 4 if multiplier is None else int(multiplier),
        "disable_prefetch": bool(_setting(conf, "worker_disable_prefetch")),
        "disable_rate_limits": bool(_setting(conf, "(worker|celery)_disable_rate_limits")),
        # The worker has starred out the route of a task whose name has a word such as "key" or "token".
        "routes": {name: queue for name, queue in queues.items() if isinstance(queue, str) and queue.strip("*")},
    }


def queue_settings(active_queues: list[dict[str, Any]]) -> dict[str, Any]:
    """A worker's direct queue is left out, and a broadcast queue goes by its alias: their names are one worker's."""
    shared = [each for each in active_queues if not each["name"].endswith((".dq", ".dq2"))]
    return {
        "queues": [each.get("alias") or each["name"] for each in shared],
        "quorum_queues": any((each.get("queue_arguments") or {}).get("x-queue-type") == "quorum" for each in shared),
    }


def pool_settings(stats: dict[str, Any]) -> dict[str, Any]:
    pool, scaler, broker = stats["pool"], stats.get("autoscaler") or {}, stats["broker"]
    module = pool.get("implementation", "prefork" if pool.get("timeouts") else "unknown").partition(":")[0]
    soft, hard = pool.get("timeouts") or (0, 0)
    options = broker.get("transport_options") or {}
    transport = {key: options[key] for key in Transport.model_fields if options.get(key) is not None}
    return {
        "pool": module.removeprefix("celery.concurrency."),
        # `max-concurrency` stays as it was when a pool is grown or shrunk by remote control.
        "concurrency": scaler.get("max") or len(pool.get("processes", ())) or pool["max-concurrency"],
        "autoscale_min": scaler.get("min"),
        "max_tasks_per_child": _number(pool.get("max-tasks-per-child")) or 0,
        "soft_time_limit": soft,
        "time_limit": hard,
        "transport": transport | {"driver": "amqp" if "amqp" in broker["transport"] else "redis"},
        "ran": sorted(stats["total"]),
    }
