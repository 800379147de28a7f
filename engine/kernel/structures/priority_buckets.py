"""A lane holds ready jobs in order, as a pairing heap threaded through the jobs' own rows.

A job that sorts after the one added last hangs straight from it. Under fifo and lifo the heap is therefore a chain, and
adding and taking cost the same at any backlog.

Under sjf a backlog lies all over memory, and each comparison would wait for it. So until its turn first comes, a lane
has no root and is a mere list that starts at `last`.
"""

from engine.kernel.codes import NONE, Feature, Order
from engine.kernel.jit import Row, State, compiled, either, inlined


@inlined
def runs_before(s: State, order: int, job: int, other: int) -> bool:
    if s.uses & Feature.LANES and order == Order.SJF:
        shorter: int = s.arrivals[other].duration_us - s.arrivals[job].duration_us
        if shorter:
            return shorter > 0
    older: int = s.jobs[other].ready_us - s.jobs[job].ready_us
    return (-older if order == Order.LIFO else older) + (job < other) > 0


@inlined
def _hang(s: State, parent: int, child: int) -> int:
    s.jobs[child].sibling = s.jobs[parent].child
    s.jobs[parent].child = child
    return parent


@inlined
def _melded(s: State, order: int, job: int, other: int) -> int:
    first = runs_before(s, order, job, other)
    return _hang(s, either(first, job, other), either(first, other, job))


@inlined
def add_to_lane(s: State, order: int, lane: Row, job: int) -> None:
    s.jobs[job].child = s.jobs[job].sibling = NONE
    if s.uses & Feature.LANES and order == Order.SJF and lane.root == NONE:
        s.jobs[job].sibling = lane.last
    elif lane.root == NONE:
        lane.root = job
    elif lane.last != NONE and runs_before(s, order, lane.last, job):
        _hang(s, lane.last, job)
    else:
        lane.root = _melded(s, order, lane.root, job)
    lane.last = job


@inlined
def sort_lane(s: State, order: int, lane: Row) -> None:
    lane.root = lane.last if s.jobs[lane.last].sibling == NONE else _paired(s, order, lane.last)
    lane.last = NONE


@inlined
def remove_first(s: State, order: int, lane: Row) -> None:
    job = lane.root
    child = s.jobs[job].child
    lane.last = NONE if lane.last == job else lane.last
    lane.root = child if child == NONE or s.jobs[child].sibling == NONE else _paired(s, order, child)


@compiled
def _paired(s: State, order: int, child: int) -> int:
    """Meld a list of siblings: in pairs from the left, and then the pairs from the right."""
    pairs = NONE
    while child != NONE:
        pair, child = child, s.jobs[child].sibling
        if child != NONE:
            other, child = child, s.jobs[child].sibling
            pair = _melded(s, order, pair, other)
        s.jobs[pair].sibling = pairs
        pairs = pair
    root, pairs = pairs, s.jobs[pairs].sibling
    while pairs != NONE:
        pair, pairs = pairs, s.jobs[pairs].sibling
        root = _melded(s, order, root, pair)
    return root
