"""When a delivery's lease ends.

Heartbeats are not events. While they keep coming the lease cannot end, and when they stop, its end follows from the
last one. Nor is the end scheduled while the attempt is sure to finish first.

Most leases are acknowledged long before they end. So a row of `s.deliveries` keeps its timer when it is used again, and
a timer that rings early is set anew. There is then about one timer a row, however long the lease.
"""

from engine.kernel.codes import NONE, DeliveryState, Event, Feature
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, LeaseRules

RECENT_ATTEMPTS = 32


@inlined
def grant(s: State, lease: LeaseRules, delivery: Delivery) -> None:
    if uses(s, Feature.LEASES):
        delivery.delivered_us = s.run.now_us
        delivery.lease_us = lease.length_us
        delivery.expires_us = later(s.run.now_us, lease.length_us)
        delivery.renewing = 0 < lease.heartbeat_us <= lease.length_us
        delivery.armed = False


@inlined
def is_leased(s: State, delivery: Delivery) -> bool:
    return uses(s, Feature.LEASES) and delivery.current and delivery.lease_us > 0 and not delivery.acknowledged


@inlined
def arm(s: State, index: int) -> None:
    """Make sure that the end of the lease will be noticed, if it can end."""
    delivery = s.deliveries[index]
    if is_leased(s, delivery) and not delivery.renewing and not delivery.armed:
        delivery.armed = True
        if not 0 <= delivery.timer_us < delivery.expires_us:
            _set_timer(s, index)


@inlined
def arm_if_outlasted(s: State, index: int, end_us: int) -> None:
    if uses(s, Feature.LEASES) and end_us >= s.deliveries[index].expires_us:
        arm(s, index)


@compiled
def _set_timer(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    delivery.timer_us = delivery.expires_us
    schedule(s, delivery.expires_us, Event.LEASE_END, delivery.number, index)


@compiled
def has_run_out(s: State, number: int, index: int) -> bool:
    """A timer has rung that was set for job `number`. Whether the lease that the row now has ends with it."""
    delivery, now_us = s.deliveries[index], s.run.now_us
    if delivery.timer_us == now_us:
        delivery.timer_us = NONE
    if delivery.state == DeliveryState.FREE or not is_leased(s, delivery) or delivery.renewing:
        return False
    if delivery.armed and delivery.timer_us == NONE and delivery.expires_us > now_us:
        _set_timer(s, index)
    return delivery.expires_us == now_us and delivery.number == number


@compiled
def _last_beat_us(s: State, delivery: Delivery, time_us: int) -> int:
    return time_us - max(time_us - delivery.delivered_us, 0) % s.queues[delivery.queue].lease.heartbeat_us


@compiled
def stop_renewing(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    # The first attempts to end in an instant do so before its heartbeats are sent.
    heard_until_us = s.run.now_us - (s.run.beats_sent_us != s.run.now_us)
    if is_leased(s, delivery) and delivery.renewing:
        delivery.renewing = delivery.armed = False
        renewed_us = later(_last_beat_us(s, delivery, heard_until_us), delivery.lease_us)
        delivery.expires_us = max(delivery.expires_us, renewed_us)
    arm(s, index)


@compiled
def resume_renewing(s: State, delivery: Delivery, cut_since_us: int) -> None:
    """A partition has ended, and the heartbeats sent during it arrive."""
    if is_leased(s, delivery) and 0 < s.queues[delivery.queue].lease.heartbeat_us <= delivery.lease_us:
        delivery.renewing = True
        if _last_beat_us(s, delivery, s.run.now_us) > cut_since_us:
            delivery.expires_us = later(s.run.now_us, delivery.lease_us)


@inlined
def on_success(s: State, delivery: Delivery) -> None:
    if uses(s, Feature.LEASES):
        s.workers[delivery.worker].silences = 0
        if s.queues[delivery.queue].lease.factor:
            _adapt(s, s.queues[delivery.queue].lease, delivery.end_us - delivery.start_us)


@compiled
def _adapt(s: State, lease: LeaseRules, duration_us: int) -> None:
    """Fit the queue's next leases to its recent successes."""
    s.recent_durations[lease.first_recent + lease.recent_count % RECENT_ATTEMPTS] = duration_us
    lease.recent_count += 1
    longest_us = 0
    for place in range(lease.first_recent, lease.first_recent + RECENT_ATTEMPTS):
        longest_us = max(longest_us, s.recent_durations[place])
    lease.length_us = min(max(whole_us(longest_us * lease.factor), lease.min_us), lease.max_us)
