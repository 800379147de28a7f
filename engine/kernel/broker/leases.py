"""When a copy's lease ends.

Heartbeats are not events: while they keep coming the lease cannot end, and when they stop its end follows from the last
one. Nor is the end scheduled while the attempt is sure to finish first.
"""

from engine.kernel.codes import NONE, Event, Feature
from engine.kernel.events import later, schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import whole_us

RECENT_ATTEMPTS = 32


@inlined
def grant(s: State, queue: Row, copy: Row) -> None:
    copy.delivered_us = s.run.now_us
    copy.lease_us = queue.lease_us
    copy.expires_us = later(s.run.now_us, queue.lease_us)
    copy.renewing = 0 < queue.heartbeat_us <= queue.lease_us
    copy.armed_us = NONE


@inlined
def is_leased(s: State, copy: Row) -> bool:
    return s.uses & Feature.LEASES != 0 and bool(copy.current and copy.lease_us > 0 and not copy.acknowledged)


@inlined
def arm(s: State, index: int) -> None:
    """Make sure that the end of the lease is on the heap, if it can end."""
    copy = s.copies[index]
    if is_leased(s, copy) and not copy.renewing and copy.armed_us != copy.expires_us:
        _schedule_end(s, index)


@compiled
def _schedule_end(s: State, index: int) -> None:
    copy = s.copies[index]
    copy.armed_us = copy.expires_us
    schedule(s, copy.expires_us, Event.LEASE_END, copy.job, index)


@compiled
def _last_beat_us(s: State, copy: Row, time_us: int) -> int:
    last_us: int = time_us - max(time_us - copy.delivered_us, 0) % s.queues[copy.queue].heartbeat_us
    return last_us


@compiled
def stop_renewing(s: State, index: int) -> None:
    copy = s.copies[index]
    # The first attempts to end in an instant do so before its heartbeats are sent.
    heard_until_us = s.run.now_us - (s.run.beats_sent_us != s.run.now_us)
    if is_leased(s, copy) and copy.renewing:
        copy.renewing = False
        copy.expires_us = max(copy.expires_us, later(_last_beat_us(s, copy, heard_until_us), copy.lease_us))
    arm(s, index)


@compiled
def resume_renewing(s: State, copy: Row, cut_since_us: int) -> None:
    """A partition has ended, and the heartbeats sent during it arrive."""
    if is_leased(s, copy) and 0 < s.queues[copy.queue].heartbeat_us <= copy.lease_us:
        copy.renewing = True
        if _last_beat_us(s, copy, s.run.now_us) > cut_since_us:
            copy.expires_us = later(s.run.now_us, copy.lease_us)


@compiled
def adapt(s: State, queue: Row, duration_us: int) -> None:
    """Fit the queue's next leases to its recent successes."""
    s.recent_durations[queue.first_recent + queue.recent_count % RECENT_ATTEMPTS] = duration_us
    queue.recent_count += 1
    longest_us = 0
    for place in range(queue.first_recent, queue.first_recent + RECENT_ATTEMPTS):
        longest_us = max(longest_us, s.recent_durations[place])
    queue.lease_us = min(max(whole_us(longest_us * queue.lease_factor), queue.lease_min_us), queue.lease_max_us)
