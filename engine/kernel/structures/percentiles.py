"""Exact percentiles by selection, in place, without a sort."""

from engine.kernel.jit import compiled, inlined
from engine.kernel.rng import mixed
from engine.kernel.state.fields import Table

_SAMPLED_FROM = 2048


@inlined
def _partition(values: Table[int], start: int, end: int, bound: int) -> int:
    """Move the values below `bound` to the front, and give where they end. It has no branch to mispredict."""
    split = start
    for place in range(start, end):
        value = values[place]
        values[place] = values[split]
        values[split] = value
        split += value < bound
    return split


@compiled
def _pivot(values: Table[int], start: int, end: int, rank: int) -> int:
    """A value likely to lie just beyond `rank`, on the side that leaves the least to do."""
    size = end - start
    taken = 3 if size < 64 else 9 if size < _SAMPLED_FROM else 63
    for place in range(start, start + taken):
        other = place + (mixed(size, place) & 0x7FFFFFFF) * (end - place) // 0x80000000
        value = values[other]
        values[other] = values[place]
        while place > start and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    wanted = (rank - start) * taken // size
    margin = (taken > 3) + (taken > 9)
    middle = taken // 2
    return values[start + (min(wanted + margin, middle) if wanted < middle else max(wanted - margin, middle))]


@compiled
def select(values: Table[int], start: int, end: int, rank: int) -> int:
    """Put the value of that rank in its sorted place, with none larger before it. Gives the value that follows it."""
    following = -1
    while end - start > 1:
        pivot = _pivot(values, start, end, rank) if end - start > 2 else values[start]
        split = _partition(values, start, end, pivot)
        if rank < split:
            end, following = split, pivot
        elif split > start:
            start = split
        else:
            start = _partition(values, start, end, pivot + 1)
            if rank + 1 < start:
                return pivot
            if rank < start:
                for place in range(start, end):
                    following = values[place] if following < 0 else min(following, values[place])
                break
    return values[rank] if following < 0 else following
