"""Workers with room that wait in line at the broker, which serves the request that has waited longest.

A request that times out is made again, and so goes to the back. Redis ends such reads on the tick of a timer that
wanders. So there is a line for each tick of a timeout, the lines come first in turn, and a timeout moves no request.
"""

from engine.kernel.codes import NEVER, NONE, Feature, Purpose
from engine.kernel.jit import compiled, inlined, lowest_bit, uses, wrapped
from engine.kernel.rng import draw
from engine.kernel.state import State
from engine.kernel.state.workers import Consumer, Pool
from engine.kernel.structures import ring

LINES = 10


@inlined
def waits_in_line(s: State, consumer: Consumer) -> bool:
    return uses(s, Feature.REQUESTS) and consumer.requests_each > 0


@inlined
def _tick_us(s: State, number: int) -> int:
    interval_us = s.dispatch.request_tick_us
    return number * interval_us + int(draw(s.workload.key, Purpose.WORKER, number) * interval_us)


@compiled
def _tick(s: State) -> None:
    """Each tick comes at a random time in an interval of its own."""
    dispatch = s.dispatch
    dispatch.last_line_until_us = NEVER
    if dispatch.request_tick_us:
        ticks = s.run.now_us // dispatch.request_tick_us
        ticks += _tick_us(s, ticks) <= s.run.now_us
        dispatch.last_line, dispatch.last_line_until_us = ticks % LINES, _tick_us(s, ticks)


@inlined
def _last_line(s: State) -> int:
    if s.run.now_us >= s.dispatch.last_line_until_us:
        _tick(s)
    return s.dispatch.last_line


@inlined
def _first(s: State, consumer: Consumer) -> int:
    ahead = consumer.filled_lines & -2 << _last_line(s)
    return s.request_lines[consumer.first_line + lowest_bit(ahead if ahead else consumer.filled_lines)]


@inlined
def first_in_line(s: State, consumer: Consumer) -> int:
    """The worker's place in its pool, or NONE."""
    return s.requests[_first(s, consumer)].place if consumer.filled_lines else NONE


@inlined
def _add(s: State, consumer: Consumer, index: int, place: int, line: int) -> None:
    s.requests[index].place, s.requests[index].line = place, line
    head = consumer.first_line + line
    s.request_lines[head] = ring.appended(s.request_ring, s.request_lines[head], index)
    consumer.filled_lines |= 1 << line


@inlined
def _remove(s: State, consumer: Consumer, index: int) -> None:
    line = s.requests[index].line
    head = consumer.first_line + line
    s.request_lines[head] = ring.without(s.request_ring, s.request_lines[head], index)
    consumer.filled_lines &= ~(int(s.request_lines[head] == NONE) << line)


@inlined
def _first_row(consumer: Consumer, place: int) -> int:
    return consumer.first_request + place * consumer.requests_each


@compiled
def _first_line_of(s: State, pool: Pool, place: int) -> int:
    """Workers that have long been idle are not in step with each other."""
    drawn = draw(wrapped(s.workload.key + pool.salt), Purpose.WORKER, place)
    return int(drawn * LINES) if s.dispatch.request_tick_us else 0


@inlined
def set_count(s: State, pool: Pool, consumer: Consumer, place: int, wanted: int) -> None:
    """Make or withdraw requests, until the worker has so many. Those that it has are its first rows."""
    rows, count = _first_row(consumer, place), s.request_counts[consumer.first_count + place]
    s.request_counts[consumer.first_count + place] = wanted
    while count < wanted:
        _add(s, consumer, rows + count, place, _last_line(s) if s.run.events else _first_line_of(s, pool, place))
        count += 1
    while count > wanted:
        count -= 1
        _remove(s, consumer, rows + count)


@inlined
def on_served(s: State, consumer: Consumer, place: int) -> None:
    """That uses up the first request, if it was this worker's. The caller refreshes the worker's room."""
    if not waits_in_line(s, consumer) or first_in_line(s, consumer) != place:
        return
    index = _first(s, consumer)
    s.request_counts[consumer.first_count + place] -= 1
    last = _first_row(consumer, place) + s.request_counts[consumer.first_count + place]
    _remove(s, consumer, index)
    if index != last:  # The freed row takes the last one's place in line.
        s.requests[index].line = s.requests[last].line
        ring.insert_after(s.request_ring, last, index)
        _remove(s, consumer, last)
