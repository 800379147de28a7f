"""Future events, ordered by time, then kind, then job number, so that ties have one answer."""

from engine.kernel.codes import NEVER, Event
from engine.kernel.jit import compiled, inlined, is_checked
from engine.kernel.state import State
from engine.kernel.structures import heap

# A tag packs an event's kind, a job's number and its subject: the row of a job, a delivery, a worker and so on.
NUMBER_SHIFT, KIND_SHIFT = 27, 58
MAX_SUBJECT = (1 << NUMBER_SHIFT) - 1
MAX_JOB_NUMBER = (1 << KIND_SHIFT - NUMBER_SHIFT) - 1
MAX_EVENT_KINDS = 1 << 63 - KIND_SHIFT
Event.check_ceiling(MAX_EVENT_KINDS)


@inlined
def later(time_us: int, wait_us: int) -> int:
    return min(time_us + wait_us, NEVER)


@inlined
def next_multiple(time_us: int, period_us: int) -> int:
    """The first multiple of the period at or after the time."""
    return min((time_us + period_us - 1) // period_us * period_us, NEVER)


@inlined
def schedule(s: State, time_us: int, kind: int, number: int, subject: int) -> None:
    """Events are never taken back: a handler checks that its event still stands."""
    if is_checked():
        assert time_us >= s.run.now_us, "an event lies in the past"
        assert 0 <= number <= MAX_JOB_NUMBER, "an event's job number does not fit its tag"
        assert 0 <= subject <= MAX_SUBJECT, "an event's subject does not fit its tag"
    if time_us < NEVER:
        heap.insert(s.heap, s.usage.heap_size, time_us, kind << KIND_SHIFT | number << NUMBER_SHIFT | subject)
        s.usage.heap_size += 1


@compiled
def wake_by(s: State, pending_us: int, time_us: int, kind: int, subject: int) -> int:
    """Schedule a wake-up, unless the pending one comes no later. Gives the time of the one that is now pending."""
    if s.run.now_us < pending_us <= time_us:
        return pending_us
    schedule(s, time_us, kind, 0, subject)
    return time_us
