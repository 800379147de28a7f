"""Where KEDA reads a pool's signal: from the broker if it has a scaler for that, or else from Prometheus."""

from collections.abc import Callable
from typing import Any, NamedTuple

from engine.export.celery import broker_name
from engine.export.fleet import Fleet

# No resolver answers for .invalid, so a manifest that is applied unfinished reaches nothing.
HOST = "replace-me.invalid"
METRIC = "replace_me"
MEANINGS = {
    "ready": "the number of jobs that are ready in the broker",
    "ready_and_running": "the number of jobs that are ready or in workers' hands",
    "age": "the age in seconds of the oldest ready job",
    "utilization": "the share of its slots that are busy, from 0 to 1",
}


class Trigger(NamedTuple):
    type: str
    target_key: str
    signals: tuple[str, ...]
    metadata: Callable[[str, str], dict[str, Any]]  # From a queue and a signal.
    is_whole: bool = True  # Its target must be a whole number.
    default: str | None = "5"  # Of its target.
    note: str = ""


def _redis(key: str, note: str = "") -> Trigger:
    return Trigger(
        "redis", "listLength", ("ready",), lambda queue, _: {"address": f"{HOST}:6379", "listName": key.format(queue)}
    )._replace(note=note)


def _sqs(queue: str, signal: str) -> dict[str, str]:
    in_flight = "true" if signal == "ready_and_running" else "false"
    return {"queueURL": f"https://{HOST}/{queue}", "awsRegion": "replace-me", "scaleOnInFlight": in_flight}


def _rabbitmq(queue: str, signal: str) -> dict[str, str]:
    protocol = "amqp" if signal == "ready" else "http"  # Only over HTTP does it count unacknowledged messages.
    return {"host": f"{protocol}://{HOST}/", "protocol": protocol, "queueName": queue, "mode": "QueueLength"}


def _kafka(queue: str, _signal: str) -> dict[str, str]:
    return {"bootstrapServers": f"{HOST}:9092", "consumerGroup": "replace-me", "topic": queue}


def _temporal(queue: str, _signal: str) -> dict[str, str]:
    return {"endpoint": f"{HOST}:7233", "taskQueue": queue, "queueTypes": "activity"}


def _prometheus(_queue: str, _signal: str) -> dict[str, str]:
    # Otherwise a query that finds nothing reads as no work, and the pool shrinks.
    return {"serverAddress": f"http://{HOST}:9090", "query": METRIC, "ignoreNullValues": "false"}


_COUNTS = ("ready", "ready_and_running")
PROMETHEUS = Trigger("prometheus", "threshold", tuple(MEANINGS), _prometheus, is_whole=False, default=None)
_OF_PRESETS = {
    "celery": _redis(
        "{}", "The broker is taken to be Redis. A task with a priority waits in a list that is not counted."
    ),
    "sidekiq": _redis("queue:{}"),
    "bullmq": _redis("bull:{}:wait", "A job with a priority waits under another key, which is not counted."),
    "rq": _redis("rq:queue:{}"),
    "dramatiq": _redis("dramatiq:{}"),
    "sqs": Trigger("aws-sqs-queue", "queueLength", _COUNTS, _sqs),
    "rabbitmq-quorum": Trigger("rabbitmq", "value", _COUNTS, _rabbitmq, is_whole=False, default=None),
    "kafka": Trigger("kafka", "lagThreshold", ("ready_and_running",), _kafka, default="10"),
    "temporal": Trigger("temporal", "targetQueueSize", ("ready",), _temporal),
}


def trigger_for(fleet: Fleet, signal: str) -> Trigger:
    trigger = _OF_PRESETS.get(fleet.policy.preset or "", PROMETHEUS)
    return trigger if signal in trigger.signals else PROMETHEUS


def real_name(fleet: Fleet, queue: str) -> str:
    return broker_name(fleet, queue) if fleet.policy.preset == "celery" else queue
