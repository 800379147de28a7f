"""A queue's rules as the fields of its row."""

from typing import Any

from engine.kernel.broker.retries import TOKEN
from engine.kernel.codes import NONE, UNLIMITED, Action, Flush, Order, WaitsIn
from engine.planning.retry_waits import backoff_fields
from engine.runner.sources import Fields, or_never
from engine.spec.policy import AdaptiveLease, Delivery, QueueRules
from engine.spec.values import microseconds


def code(codes: Any, name: str) -> int:
    found: int = getattr(codes, name.upper())
    return found


def queue_fields(rules: QueueRules, first_delay: int) -> Fields:
    retry, limits, batch = rules.retry, rules.limits, rules.batch
    fields: Fields = {
        **backoff_fields(retry, first_delay),
        **_delivery_fields(rules.delivery),
        "order": code(Order, rules.order),
        "timeout_us": or_never(rules.timeout),
        "max_attempts": _count(retry.max_attempts),
        "tick_us": microseconds(retry.tick or 0),
        "waits_in": code(WaitsIn, retry.waits_in),
        "budget_burst": NONE,
        "max_queue": UNLIMITED if limits.max_queue is None else limits.max_queue,
        "ttl_us": or_never(limits.ttl),
        "max_running": limits.concurrency or UNLIMITED,
        "throttle_fails": limits.throttled == "fail",
        "batch_size": 1,
    }
    if retry.budget:
        tokens = round(retry.budget.burst * TOKEN)
        fields |= {"budget_earned": round(retry.budget.ratio * TOKEN), "budget_burst": tokens, "budget": tokens}
    if batch:
        allowed = min(batch.size, limits.concurrency or batch.size, limits.burst if limits.rate else batch.size)
        fields |= {
            "batched": True,
            "batch_size": allowed if limits.throttled == "wait" else batch.size,
            "flush": code(Flush, batch.flush),
            "batch_wait_us": microseconds(batch.wait),
            "fails_together": batch.on_failure == "batch",
        }
    return fields


def _count(count: int | str) -> int:
    return UNLIMITED if isinstance(count, str) else count


def _delivery_fields(delivery: Delivery) -> Fields:
    lease, on = delivery.lease, delivery.on
    fields: Fields = {
        "heartbeat_us": microseconds(delivery.heartbeat or 0),
        "acks_early": delivery.ack == "early",
        "max_redeliveries": NONE if delivery.max_redeliveries is None else _count(delivery.max_redeliveries),
        "on_error": code(Action, on.error),
        "on_timeout": code(Action, on.timeout),
        "on_crash": code(Action, on.crash or ("requeue" if lease is None else "lease")),
        "on_expiry": code(Action, on.expiry),
        "dies_at_deploy": on.deploy == "crash",
        "eject_after": delivery.eject_after or 0,
        "eject_us": or_never(delivery.eject_for),
    }
    if not isinstance(lease, AdaptiveLease):
        return fields | {"lease_us": microseconds(lease or 0)}
    longest_us = microseconds(lease.max)
    bounds = {"lease_min_us": microseconds(lease.min), "lease_max_us": longest_us}
    return fields | bounds | {"lease_us": longest_us, "lease_factor": lease.factor}
