"""What the broker does when a delivery fails: retry the job, requeue it, leave it to its lease, or give up."""

from engine.kernel import traced
from engine.kernel.broker import countdowns, keys, leases, limits, parking
from engine.kernel.broker.backoff import wait_us
from engine.kernel.broker.deliveries import abandon, discard
from engine.kernel.broker.jobs import drop_job, give_up, has_outcome, ready_at
from engine.kernel.broker.routes import rules_of
from engine.kernel.codes import (
    NONE,
    Action,
    Cause,
    DeliveryState,
    Drop,
    Feature,
    Logged,
    Purpose,
    Throttled,
    WaitsIn,
)
from engine.kernel.event_log import log_delivery
from engine.kernel.events import later, next_multiple
from engine.kernel.faults.dependencies import admits_at_us, was_refused
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import draw
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, RetryRules
from engine.kernel.stats import recovery
from engine.kernel.workers import consumer_groups
from engine.kernel.workers.ejection import count_silence

# Budgets count in millionths of a retry, so that sums are exact.
BUDGET_UNITS = 1_000_000


@inlined
def action_after(rules: RetryRules, cause: int) -> int:
    if cause >= Cause.CRASH:
        return rules.on_crash if cause == Cause.CRASH else rules.on_expiry
    return rules.on_timeout if cause == Cause.TIMEOUT else rules.on_error


@inlined
def _charge(s: State, rules: RetryRules, delivery: Delivery, cause: int) -> int:
    """Count the failure against the job. Gives the number of the retry that it is due, or NONE."""
    job = s.jobs[delivery.job]
    used, redeliveries = job.attempts, 0
    if uses(s, Feature.REDELIVERY):
        counts = s.delivery_counts[delivery.job]
        apart = cause >= Cause.CRASH and rules.max_redeliveries != NONE
        counts.redeliveries += apart
        counts.used += delivery.charged or not apart
        used, redeliveries = counts.used, counts.redeliveries if apart else 0
        if apart and redeliveries > rules.max_redeliveries:
            return NONE
    return NONE if used >= (s.sources[job.source].max_attempts or rules.max_attempts) else redeliveries or used


@inlined
def earn_budget(s: State, rules: RetryRules) -> None:
    """Call at a job's first attempt."""
    if uses(s, Feature.BUDGETS) and rules.budget != NONE:
        budget = s.budgets[rules.budget]
        budget.left = min(budget.left + budget.earned, budget.burst)


@inlined
def _spend_budget(s: State, rules: RetryRules) -> bool:
    if not uses(s, Feature.BUDGETS) or rules.budget == NONE:
        return True
    allowed = s.budgets[rules.budget].left >= BUDGET_UNITS
    s.budgets[rules.budget].left -= BUDGET_UNITS if allowed else 0
    return allowed


@inlined
def _backoff_us(s: State, rules: RetryRules, job: int, retry: int) -> int:
    previous_us = s.last_waits[job] if uses(s, Feature.DECORRELATED) else 0
    waited_us = wait_us(rules.backoff, s.delays, retry, previous_us, draw(s.jobs[job].key, Purpose.JITTER, retry))
    if uses(s, Feature.DECORRELATED):
        s.last_waits[job] = waited_us
    return waited_us


@compiled
def _retry_after_us(s: State, delivery: Delivery) -> int:
    """When the rate limit that refused the attempt would admit it. Now, if none did."""
    return limits.rate_admits_at_us(s, delivery) if limits.was_throttled(s, delivery) else admits_at_us(s, delivery)


@inlined
def _is_fatal(s: State, delivery: Delivery, cause: int) -> bool:
    job = s.jobs[delivery.job]
    if not traced.has_details(s, job) or cause != Cause.ERROR:
        return False
    return limits.was_admitted(s, delivery) and not was_refused(s, delivery) and traced.is_fatal(s, job)


@compiled
def _follow_failure(s: State, index: int, cause: int, in_slot: bool) -> bool:
    """Decide what becomes of a current delivery's job. True if the delivery is to sleep in its slot until `end_us`."""
    delivery = s.deliveries[index]
    job, rules = delivery.job, rules_of(s, delivery).retry
    action = action_after(rules, cause)
    if action == Action.DROP:
        drop_job(s, job, delivery.worker, Drop.ABANDONED)
        return False
    retry = _charge(s, rules, delivery, cause)
    costs_budget = action == Action.RETRY or cause < Cause.CRASH or delivery.charged
    may_retry = action != Action.DEAD and retry != NONE and not _is_fatal(s, delivery, cause)
    if not may_retry or (costs_budget and not _spend_budget(s, rules)):
        give_up(s, job, cause, may_retry)
        return False
    recovery.on_failure(s, delivery, cause)
    s.run.backoffs += action == Action.RETRY
    due_us = _retry_after_us(s, delivery) if rules.obeys_retry_after and cause == Cause.ERROR else s.run.now_us
    if action != Action.RETRY:
        ready_at(s, job, due_us, rules.requeues_in_place)
        return False
    due_us = max(due_us, later(s.run.now_us, _backoff_us(s, rules, job, retry)))
    due_us = next_multiple(due_us, rules.tick_us) if rules.tick_us else due_us
    log_delivery(s, Logged.BACKING_OFF, index, due_us)
    if in_slot and rules.waits_in == WaitsIn.SLOT:
        delivery.end_us = due_us
        return True
    moves = uses(s, Feature.REROUTES) and s.routes[delivery.route].retry_route != delivery.route
    if moves:
        keys.reroute(s, job, s.routes[delivery.route].retry_route)
    ready_at(s, job, countdowns.ready_at_us(s, job, due_us), rules.keeps_place and not moves)
    return False


@compiled
def fail_delivery(s: State, index: int, cause: int, in_slot: bool) -> bool:
    """A worker has failed a delivery, or lost it. True if it is to sleep in its slot; otherwise it is gone."""
    delivery = s.deliveries[index]
    rules = rules_of(s, delivery)
    if not uses(s, Feature.REDELIVERY) or (delivery.current and not has_outcome(s, delivery.job)):
        if rules.throttled == Throttled.DROP and cause == Cause.ERROR and limits.was_throttled(s, delivery):
            drop_job(s, delivery.job, NONE, Drop.THROTTLED)
        elif leases.is_leased(s, delivery) and action_after(rules.retry, cause) == Action.LEASE:
            delivery.charged = cause < Cause.CRASH
            abandon(s, index)
            return False
        else:
            if cause != Cause.CRASH:
                s.workers[delivery.worker].silences = 0
            if _follow_failure(s, index, cause, in_slot):
                return True
    discard(s, index)
    return False


@compiled
def expire(s: State, index: int) -> None:
    """The delivery's lease is over."""
    delivery = s.deliveries[index]
    parking.on_delivery_end(s, delivery)
    delivery.current = False
    log_delivery(s, Logged.LEASE_ENDED, index, 0)
    count_silence(s, delivery)
    consumer_groups.on_lease_end(s, delivery)
    if not has_outcome(s, delivery.job):
        _follow_failure(s, index, Cause.EXPIRY, False)
    if delivery.state == DeliveryState.ABANDONED:
        discard(s, index)
