"""A queue's or a job type's settings as the kernel's rows."""

from engine.kernel.broker.leases import RECENT_ATTEMPTS
from engine.kernel.broker.retries import BUDGET_UNITS
from engine.kernel.codes import NONE, UNLIMITED, Action, Cause, Flush, Order, Throttled, WaitsIn
from engine.kernel.state.broker import BatchRules, Budget, LeaseRules, Queue, QueueLoad, RetryRules, Rules
from engine.kernel.state.fields import clone
from engine.planning.contradictions import quota
from engine.planning.many_cells import once_for_each
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.retry_waits import backoff_row
from engine.planning.routes import Route
from engine.runner.sources import or_never
from engine.runner.table_builder import TableBuilder
from engine.spec.delivery import AdaptiveLease, Delivery
from engine.spec.policy import QueueRules
from engine.spec.values import microseconds

_AT_SHUTDOWN = {"requeue": Cause.HANDED_BACK, "error": Cause.ERROR, "crash": Cause.CRASH}


def queue_row(rules: QueueRules) -> Queue:
    """Without its places in other tables."""
    return Queue(
        batch=_batch_rules(rules),
        load=QueueLoad(),
        order=Order.named(rules.order),
        max_queue=UNLIMITED if rules.limits.max_queue is None else rules.limits.max_queue,
        lifo_above=UNLIMITED if rules.lifo_above is None else rules.lifo_above,
        tracks_age=rules.batch is not None,
        pace_us=microseconds(rules.delivery.poll) * rules.delivery.poll_when_busy,
    )


class RuleRows:
    """Routes share a row where they can. A budget or an adaptive lease is each queue's own."""

    def __init__(self, tables: TableBuilder, setup: ResolvedCell) -> None:
        self._tables, self._setup = tables, setup
        self._rows: dict[object, int] = {}
        self._budgets: dict[object, int] = {}

    def index_for(self, route: Route, waits_in_broker: bool) -> int:
        rules = route.rules
        budget = self._budget_for(route) if rules.retry.budget else NONE
        adapts = isinstance(rules.delivery.lease, AdaptiveLease)
        identity = id(rules), budget, adapts and route.queue + 1, waits_in_broker
        if identity not in self._rows:
            row = clone(_rules_row(rules))
            row.retry.backoff.first_delay = self._tables.add_all("delays", [*map(microseconds, rules.retry.delays)])
            row.retry.budget = budget
            row.lease.first_recent = self._tables.reserve("recent_durations", RECENT_ATTEMPTS * adapts)
            if waits_in_broker and row.retry.waits_in == WaitsIn.WORKER:
                row.retry.waits_in = WaitsIn.QUEUE
            self._rows[identity] = self._tables.add("rules", row)
        return self._rows[identity]

    def _budget_for(self, route: Route) -> int:
        override = self._setup.policy.types.get(self._setup.resolved.type_names[route.job_type])
        identity = route.queue, route.job_type if override and "budget" in override.retry.model_fields_set else NONE
        if identity not in self._budgets and (budget := route.rules.retry.budget):
            burst, earned = round(budget.burst * BUDGET_UNITS), round(budget.ratio * BUDGET_UNITS)
            self._budgets[identity] = self._tables.add("budgets", Budget(left=burst, burst=burst, earned=earned))
        return self._budgets[identity]


@once_for_each
def _rules_row(rules: QueueRules) -> Rules:
    """Without its places in other tables."""
    delivery, limits = rules.delivery, rules.limits
    return Rules(
        retry=_retry_rules(rules),
        lease=_lease_rules(delivery),
        timeout_us=or_never(rules.timeout),
        ttl_us=or_never(limits.ttl),
        acks_early=delivery.ack == "early",
        retains=delivery.release == "at_exit",
        on_shutdown=_AT_SHUTDOWN[delivery.on.deploy],
        throttled=Throttled.named(limits.throttled),
        refusal_us=microseconds(limits.fail_after),
        retry_for_us=NONE if limits.retry_for == "lease" else microseconds(limits.retry_for),
    )


def _count(count: int | str) -> int:
    return UNLIMITED if isinstance(count, str) else count


def _after_crash(delivery: Delivery) -> int:
    if delivery.on.crash not in (None, "abandon"):
        return Action.named(delivery.on.crash)
    return Action.LEASE if delivery.lease is not None else Action.DROP if delivery.on.crash else Action.REQUEUE


def _retry_rules(rules: QueueRules) -> RetryRules:
    retry, delivery, on = rules.retry, rules.delivery, rules.delivery.on
    return RetryRules(
        backoff=backoff_row(retry),
        max_attempts=_count(retry.max_attempts),
        max_redeliveries=NONE if delivery.max_redeliveries is None else _count(delivery.max_redeliveries),
        tick_us=microseconds(retry.tick or 0),
        waits_in=WaitsIn.named(retry.waits_in),
        on_error=Action.named(on.error),
        on_timeout=Action.named(on.timeout),
        on_crash=_after_crash(delivery),
        on_expiry=Action.named(on.expiry),
        requeues_when_due=retry.when_due == "requeue",
        obeys_retry_after=retry.obey_retry_after,
        keeps_place=retry.requeue_at == "front",
        requeues_in_place=delivery.requeue_at == "front",
    )


def _lease_rules(delivery: Delivery) -> LeaseRules:
    lease = delivery.lease
    row = LeaseRules(
        heartbeat_us=microseconds(delivery.heartbeat or 0),
        renew_us=or_never(delivery.renew_for),
        sweep_us=microseconds(delivery.sweep or 0),
        refuses_late=delivery.late_ack == "refuse",
        hits_worker=delivery.expiry_hits == "worker",
        eject_after=delivery.eject_after or 0,
        eject_us=or_never(delivery.eject_for),
    )
    if isinstance(lease, AdaptiveLease):
        row.length_us = row.max_us = microseconds(lease.max)
        row.min_us, row.factor = microseconds(lease.min), lease.factor
    else:
        row.length_us = microseconds(lease or 0)
    return row


def _batch_rules(rules: QueueRules) -> BatchRules:
    batch, limits = rules.batch, rules.limits
    if batch is None:
        return BatchRules()
    size = batch.size
    if limits.throttled == "wait" and limits.per != "key" and batch.limited_as == "jobs":
        at_once = limits.rate and (quota(limits.rate, limits.window) if limits.window else limits.burst)
        size = min(size, limits.concurrency or size, int(at_once or size))
    return BatchRules(
        is_on=True,
        size=size,
        flush=Flush.named(batch.flush),
        wait_us=microseconds(batch.wait),
        fails_together=batch.on_failure == "batch",
        counts_once=batch.limited_as == "batch",
    )
