"""A worker that is late to notice a token of its rate limit, as Celery's are.

Celery sets a timer for each job that finds the bucket empty, and they all go on until no job waits. Its event loop
fires ten timers a turn. If more are due it sleeps, until there is input or a second has passed. So in a long backlog a
token is noticed only when something else happens on the worker.
"""

from engine.kernel.broker import meters
from engine.kernel.broker.offers import wake_throttled
from engine.kernel.codes import NONE, Feature
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery

TIMERS_A_TURN = 10
# The turns of the loop that each brings, as measured.
TURNS_OF_A_RECEIPT = TURNS_OF_A_START = 1
TURNS_OF_AN_END = 2


@inlined
def on_input(s: State, worker: int, turns: int) -> None:
    if uses(s, Feature.LIMITS) and s.workers[worker].overdue_timers > 0:
        _wake(s, worker, turns)


@compiled
def _wake(s: State, index: int, turns: int) -> None:
    worker = s.workers[index]
    if meters.has_room(s, worker.timed_meter, 1.0) and _noticed_at_us(s, index) > s.run.now_us:
        meters.backdate(s, worker.timed_meter, s.run.now_us)
    worker.overdue_timers, worker.awake_us = worker.overdue_timers - turns * TIMERS_A_TURN, s.run.now_us
    wake_throttled(s, worker.timed_meter)


@inlined
def _noticed_at_us(s: State, index: int) -> int:
    """Of the token that the worker's meter has now."""
    worker = s.workers[index]
    meter = s.meters[worker.timed_meter]
    limit = s.limits[meter.limit]
    due_us = s.run.now_us - int(min((meter.level - 1) / limit.per_us, float(s.run.now_us))) - 2
    sleeps = (due_us - worker.awake_us + limit.sleep_us - 1) // limit.sleep_us
    is_in_time = sleeps <= 0 or worker.overdue_timers <= (sleeps - 1) * TIMERS_A_TURN
    return due_us if is_in_time else worker.awake_us + sleeps * limit.sleep_us


@inlined
def _is_behind(s: State, meter: int, worker: int) -> bool:
    return (
        s.limits[s.meters[meter].limit].sleep_us > 0
        and s.workers[worker].overdue_timers > 0
        and s.workers[worker].timed_meter == meter
    )


@inlined
def has_not_noticed(s: State, meter: int, worker: int) -> bool:
    """Call when the meter has a token. If true, it is woken when the worker would notice by itself."""
    if not _is_behind(s, meter, worker) or _noticed_at_us(s, worker) <= s.run.now_us:
        return False
    meters.wake_at(s, meter, _noticed_at_us(s, worker))
    return True


@compiled
def on_take(s: State, meter: int, delivery: Delivery, since_us: int) -> None:
    """A job that its worker has had since then is about to take a token."""
    index = delivery.worker
    worker, limit = s.workers[index], s.limits[s.meters[meter].limit]
    has_waited = s.meters[meter].level - (s.run.now_us - since_us) * limit.per_us < 1
    if _is_behind(s, meter, index):
        meters.backdate(s, meter, min(max(_noticed_at_us(s, index), 0), s.run.now_us))
    if has_waited or worker.timed_meter == meter:
        worker.timers = worker.timers + 1 if has_waited else 0
        worker.timed_meter, worker.awake_us = meter if has_waited else NONE, s.run.now_us
        worker.overdue_timers = worker.timers + s.buffers[delivery.buffer].count - TIMERS_A_TURN if has_waited else 0
