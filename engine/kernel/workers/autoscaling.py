"""The autoscaler. It ticks only when the size that it wants can have changed, so a long quiet spell costs nothing.

`s.desired_sizes` holds the recent sizes that can still be the highest, which therefore fall.
"""

import math

from engine.kernel.codes import NEVER, Event, Feature
from engine.kernel.events import later, next_multiple, schedule
from engine.kernel.faults.disruptions import resize
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.workers import DesiredSize


@compiled
def _desired_workers(s: State) -> int:
    scaler = s.scaler
    pool = s.pools[scaler.pool]
    jobs = pool.running + pool.prefetched
    for place in range(pool.first_served, pool.first_served + pool.served_count):
        jobs += s.queues[s.served_queues[place]].ready
    return min(max(math.ceil(jobs / scaler.target - 1e-9), scaler.min_workers), scaler.max_workers)


@inlined
def _recent(s: State, place: int) -> DesiredSize:
    return s.desired_sizes[(s.scaler.first_desired + place) % s.scaler.desired_rows]


@compiled
def _tick_by(s: State, time_us: int) -> None:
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
    desired = _desired_workers(s)
    if scaler.desired_count:
        # Every tick that was passed over would have repeated the last size.
        _recent(s, scaler.desired_count - 1).last_us = now_us - scaler.interval_us
    while scaler.desired_count and _recent(s, scaler.desired_count - 1).workers <= desired:
        scaler.desired_count -= 1
    newest = _recent(s, scaler.desired_count)
    newest.workers, newest.last_us = desired, now_us
    scaler.desired_count += 1
    while scaler.desired_count > 1 and _recent(s, 0).last_us + scaler.stabilize_us <= now_us:
        scaler.first_desired += 1
        scaler.desired_count -= 1
    pool = s.pools[scaler.pool]
    resize(s, pool, max(desired, min(pool.members, _recent(s, 0).workers)), scaler.startup_us, scaler.grace_us)
    if scaler.desired_count > 1:
        _tick_by(s, later(_recent(s, 0).last_us, scaler.stabilize_us))


@inlined
def on_instant_start(s: State) -> None:
    """A tick that was not thought needed is, if something else happens in its instant. The first always is."""
    if uses(s, Feature.SCALING) and s.run.now_us % s.scaler.interval_us == 0:
        _tick_by(s, max(s.run.now_us, 1))


@inlined
def on_instant_end(s: State) -> None:
    """Ask for the next tick unless this instant's own tick has seen all there is."""
    scaler, now_us = s.scaler, s.run.now_us
    if not uses(s, Feature.SCALING) or scaler.tick_us <= now_us + scaler.interval_us:
        return
    if scaler.ticked_us != now_us or _desired_workers(s) != _recent(s, scaler.desired_count - 1).workers:
        _tick_by(s, now_us + 1)
