"""When a delivery's lease ends.

Heartbeats are not events. While they keep coming the lease cannot end, and when they stop, its end follows from the
last one. Nor is the end scheduled while the attempt is sure to finish first.

Most leases are acknowledged long before they end. So a row of `s.deliveries` keeps its timer when it is used again, and
a timer that rings early is set anew. There is then about one timer a row, however long the lease.
"""

from engine.kernel.broker.routes import rules_of
from engine.kernel.broker.sweeps import count_sweeper, next_sweep_us
from engine.kernel.codes import NEVER, NONE, DeliveryState, Event, Feature
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, LeaseRules

RECENT_ATTEMPTS = 32


@inlined
def ends_at_us(s: State, delivery: Delivery) -> int:
    """When the broker will notice that the lease has run out, if it is not renewed."""
    end_us, sweep_us = max(delivery.expires_us, s.run.now_us), rules_of(s, delivery).lease.sweep_us
    return next_sweep_us(s, end_us, sweep_us, delivery) if sweep_us else end_us


@inlined
def _renew(s: State, lease: LeaseRules, delivery: Delivery) -> None:
    """Heartbeats are coming. If they stop by themselves, the lease's end is known already."""
    delivery.renewing, delivery.endless = True, lease.renew_us == NEVER
    if not delivery.endless:
        last_us = later(delivery.delivered_us, lease.renew_us - lease.renew_us % lease.heartbeat_us)
        delivery.expires_us = later(last_us, delivery.lease_us)


@inlined
def grant(s: State, lease: LeaseRules, delivery: Delivery) -> None:
    if uses(s, Feature.LEASES):
        delivery.lease_us = lease.length_us
        delivery.expires_us = later(s.run.now_us, delivery.lease_us)
        delivery.renewing = delivery.endless = delivery.armed = False
        if 0 < lease.heartbeat_us <= lease.length_us:
            _renew(s, lease, delivery)


@inlined
def is_leased(s: State, delivery: Delivery) -> bool:
    return uses(s, Feature.LEASES) and delivery.current and delivery.lease_us > 0 and not delivery.acknowledged


@inlined
def arm(s: State, index: int) -> None:
    """Make sure that the end of the lease will be noticed, if it can end."""
    delivery = s.deliveries[index]
    if is_leased(s, delivery) and not delivery.endless and not delivery.armed:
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
    # A sweep ends many leases at once, and timers with equal times are slow, so it rings first as if there were none.
    delivery.timer_us = delivery.expires_us if s.run.now_us < delivery.expires_us else ends_at_us(s, delivery)
    schedule(s, delivery.timer_us, Event.LEASE_END, delivery.number, index)


@compiled
def has_run_out(s: State, number: int, index: int) -> bool:
    """A timer has rung that was set for job `number`. Whether the lease that the row now has ends with it."""
    delivery, now_us = s.deliveries[index], s.run.now_us
    if delivery.timer_us == now_us:
        delivery.timer_us = NONE
    if delivery.state == DeliveryState.FREE or not is_leased(s, delivery) or delivery.endless:
        return False
    if delivery.expires_us > now_us or ends_at_us(s, delivery) > now_us:
        if delivery.armed and delivery.timer_us == NONE:
            _set_timer(s, index)
        return False
    if is_acknowledged_by_another(s, delivery):
        delivery.armed = False  # It is armed again if its worker abandons it.
        return False
    return delivery.number == number


@inlined
def is_acknowledged_by_another(s: State, delivery: Delivery) -> bool:
    """An earlier copy that starts late is taken for this one, unless this one is all that could bring the job back."""
    is_held = delivery.state != DeliveryState.ABANDONED
    return is_held and s.delivery_counts[delivery.job].acknowledged and not rules_of(s, delivery).lease.refuses_late


@compiled
def change_sweepers(s: State, change: int) -> None:
    if count_sweeper(s, change):
        for index in range(s.usage.deliveries.made if s.usage.live_deliveries else 0):
            delivery = s.deliveries[index]
            is_live = delivery.state != DeliveryState.FREE and is_leased(s, delivery) and not delivery.endless
            if is_live and delivery.timer_us > ends_at_us(s, delivery):
                _set_timer(s, index)


@compiled
def _last_beat_us(s: State, delivery: Delivery, time_us: int) -> int:
    return time_us - max(time_us - delivery.delivered_us, 0) % rules_of(s, delivery).lease.heartbeat_us


@compiled
def stop_renewing(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    # The first attempts to end in an instant do so before its heartbeats are sent.
    heard_until_us = s.run.now_us - (s.run.beats_sent_us != s.run.now_us)
    if is_leased(s, delivery) and delivery.renewing:
        heard_us = max(max(_last_beat_us(s, delivery, heard_until_us), delivery.delivered_us), s.late_beats[index])
        end_us = later(heard_us, delivery.lease_us)
        delivery.expires_us = end_us if delivery.endless else min(delivery.expires_us, end_us)
        delivery.renewing = delivery.endless = delivery.armed = False
    arm(s, index)


@compiled
def resume_renewing(s: State, index: int, cut_since_us: int) -> None:
    """A partition has ended, and the heartbeats sent during it arrive."""
    delivery = s.deliveries[index]
    lease = rules_of(s, delivery).lease
    if is_leased(s, delivery) and 0 < lease.heartbeat_us <= delivery.lease_us:
        if _last_beat_us(s, delivery, s.run.now_us) > max(cut_since_us, delivery.delivered_us):
            s.late_beats[index] = s.run.now_us
        _renew(s, lease, delivery)


@inlined
def is_too_late(s: State, delivery: Delivery) -> bool:
    """Whether the broker would refuse its acknowledgement."""
    return uses(s, Feature.LEASES) and not delivery.current and rules_of(s, delivery).lease.refuses_late


@inlined
def on_success(s: State, delivery: Delivery) -> None:
    if uses(s, Feature.LEASES):
        s.workers[delivery.worker].silences = 0
        if rules_of(s, delivery).lease.factor:
            _adapt(s, rules_of(s, delivery).lease, delivery.end_us - delivery.start_us)


@compiled
def _adapt(s: State, lease: LeaseRules, duration_us: int) -> None:
    """Fit the next leases to the recent successes."""
    s.recent_durations[lease.first_recent + lease.recent_count % RECENT_ATTEMPTS] = duration_us
    lease.recent_count += 1
    longest_us = 0
    for place in range(lease.first_recent, lease.first_recent + RECENT_ATTEMPTS):
        longest_us = max(longest_us, s.recent_durations[place])
    lease.length_us = min(max(whole_us(longest_us * lease.factor), lease.min_us), lease.max_us)
