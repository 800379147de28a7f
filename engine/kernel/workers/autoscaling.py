"""The autoscaler. It ticks only when its wish can have changed, so a long quiet spell costs nothing.

`s.wishes` is a circular queue of the recent wishes that can still be the highest, which therefore fall.
"""

import math

from engine.kernel.codes import NEVER, Event
from engine.kernel.events import later, next_multiple, schedule
from engine.kernel.faults.disruptions import resize
from engine.kernel.jit import Row, State, compiled, inlined


@compiled
def _wish(s: State) -> int:
    scaler = s.scaler
    pool = s.pools[scaler.pool]
    jobs = pool.running + pool.shelved
    for link in range(pool.first_link, pool.end_link):
        jobs += s.queues[s.links[link].queue].ready
    workers: int = min(max(math.ceil(jobs / scaler.target - 1e-9), scaler.least), scaler.most)
    return workers


@inlined
def _recent(s: State, place: int) -> Row:
    return s.wishes[(s.scaler.first_wish + place) % s.scaler.wish_rows]


@compiled
def tick_by(s: State, time_us: int) -> None:
    scaler = s.scaler
    time_us = next_multiple(time_us, scaler.interval_us)
    if time_us < scaler.tick_us:
        scaler.tick_us = time_us
        schedule(s, time_us, Event.SCALE, 0, 0)


@compiled
def tick(s: State) -> None:
    scaler, now_us = s.scaler, s.run.now_us
    if scaler.tick_us != now_us:
        return
    scaler.tick_us = NEVER
    scaler.ticked_us = now_us
    wish = _wish(s)
    if scaler.wish_count:
        # Every tick that was passed over would have repeated the last wish.
        _recent(s, scaler.wish_count - 1).last_us = now_us - scaler.interval_us
    while scaler.wish_count and _recent(s, scaler.wish_count - 1).workers <= wish:
        scaler.wish_count -= 1
    newest = _recent(s, scaler.wish_count)
    newest.workers, newest.last_us = wish, now_us
    scaler.wish_count += 1
    while scaler.wish_count > 1 and _recent(s, 0).last_us + scaler.stabilize_us <= now_us:
        scaler.first_wish += 1
        scaler.wish_count -= 1
    pool = s.pools[scaler.pool]
    resize(s, pool, max(wish, min(pool.members, _recent(s, 0).workers)), scaler.startup_us, scaler.grace_us)
    if scaler.wish_count > 1:
        tick_by(s, later(_recent(s, 0).last_us, scaler.stabilize_us))


@inlined
def keep_watching(s: State) -> None:
    """At the end of an instant, ask for the next tick unless this instant's own tick has seen all there is."""
    scaler, now_us = s.scaler, s.run.now_us
    if scaler.tick_us <= now_us + scaler.interval_us:
        return
    if scaler.ticked_us != now_us or _wish(s) != _recent(s, scaler.wish_count - 1).workers:
        tick_by(s, now_us + 1)
