"""What may keep a ready job from starting: its queue's limits, a breaker, or a batch that is not due."""

from engine.kernel.broker.breakers import calls_allowed
from engine.kernel.broker.queues import goes_before
from engine.kernel.codes import NEVER, NONE, UNLIMITED, Event, Feature, Flush
from engine.kernel.events import later, next_multiple, schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures.token_bucket import filled_at_us, whole_tokens


@compiled
def wake_at(s: State, pending_us: int, time_us: int, worker: int, queue: int) -> int:
    """Have slots look again by `time_us`, at a worker or a queue too if not NONE. Gives the wake-up now pending."""
    if s.run.now_us < pending_us <= time_us:
        return pending_us
    schedule(s, time_us, Event.WAKE, queue + 1, worker + 1)
    return time_us


@inlined
def within_limits(s: State, queue: Row, starts: int) -> bool:
    if queue.running + starts > queue.max_running:
        return False
    return bool(queue.bucket == NONE or whole_tokens(s, s.buckets[queue.bucket]) >= starts)


@inlined
def limits_allow(s: State, queue: Row, starts: int) -> bool:
    """Whether so many jobs may try to start. If they lack only tokens, slots look again when there are enough."""
    if not s.uses & Feature.GATES or queue.throttle_fails or within_limits(s, queue, starts):
        return True
    if queue.running + starts <= queue.max_running:
        queue.wake_us = wake_at(s, queue.wake_us, filled_at_us(s, s.buckets[queue.bucket], starts), NONE, queue.index)
    return False


@inlined
def breaker_allows(s: State, group: Row) -> bool:
    return not s.uses & Feature.GATES or group.dependency == NONE or calls_allowed(s.dependencies[group.dependency]) > 0


@inlined
def next_group(s: State, queue: Row) -> int:
    """The group that holds the queue's next job that no breaker holds back, or NONE."""
    if not s.uses & Feature.GATES:
        return (queue.first_group if s.uses & Feature.MANY else 0) if queue.ready else NONE
    best = NONE
    for index in range(queue.first_group, queue.end_group):
        group = s.groups[index]
        if group.ready and breaker_allows(s, group) and (best == NONE or goes_before(s, queue, group, s.groups[best])):
            best = index
    return best


@compiled
def flush_at_us(s: State, queue: Row, count: int, oldest_us: int) -> int:
    """When a batch of `count` jobs may leave, if no more come."""
    now_us: int = s.run.now_us
    if count >= queue.batch_size:
        return now_us
    if queue.flush == Flush.FULL:
        return NEVER
    if queue.flush == Flush.CLOCK:
        return next_multiple(now_us, queue.batch_wait_us)
    return max(later(oldest_us, queue.batch_wait_us), now_us)


@compiled
def batch_is_due(s: State, queue: Row, polled: bool) -> bool:
    """Whether a slot may take a batch from the queue itself. If not yet, slots look again when it may."""
    count, oldest_us = 0, UNLIMITED
    for index in range(queue.first_group, queue.end_group):
        group = s.groups[index]
        if group.ready and breaker_allows(s, group):
            count += group.ready
            oldest_us = min(oldest_us, s.jobs[group.oldest].ready_us)
    # A poller may never look exactly on the clock, so a batch that it has missed waits for it.
    if polled and queue.flush == Flush.CLOCK and next_multiple(oldest_us, queue.batch_wait_us) <= s.run.now_us:
        return True
    due_us = flush_at_us(s, queue, count, oldest_us)
    if s.run.now_us < due_us < NEVER:
        queue.wake_us = wake_at(s, queue.wake_us, due_us, NONE, queue.index)
    return bool(due_us == s.run.now_us)
