"""A tournament tree: the earliest of some times, each of which can be changed.

With n entries, rows n to 2n − 1 are the leaves, each row above has the earlier of its two children, and row 1 is the
root. Equal times go by their entries' `tags`. Unlike a heap's, the path of a change is known beforehand, so the
processor loads it all at once and has no branch to mispredict.
"""

from engine.kernel.codes import NEVER
from engine.kernel.jit import compiled, either, float_bits, inlined, rarely
from engine.kernel.state.fields import Table
from engine.kernel.state.run import Match


@inlined
def unused_us(entry: int) -> int:
    """The time of an entry that has none. No two are equal, since a tie costs more."""
    return NEVER + 1 + entry


@inlined
def ancestor(row: int, depth: int) -> int:
    """The row above it that is so far below the root."""
    own_depth = (float_bits(float(row)) - float_bits(1.0)) >> 52  # A float's exponent is its logarithm.
    return row >> own_depth - depth


@inlined
def _wins(tags: Table[int], match: Match, time_us: int, entry: int) -> bool:
    if rarely(match.time_us == time_us):
        return tags[match.entry] < tags[entry]
    return match.time_us < time_us


@inlined
def change(tree: Table[Match], tags: Table[int], entries: int, entry: int, time_us: int) -> None:
    row = entries + entry
    while True:
        tree[row].time_us, tree[row].entry = time_us, entry
        if row == 1:
            return
        other = tree[row ^ 1]
        wins = _wins(tags, other, time_us, entry)
        time_us, entry = either(wins, other.time_us, time_us), either(wins, other.entry, entry)
        row >>= 1


@compiled
def play_all(tree: Table[Match], tags: Table[int], entries: int) -> None:
    """Fill in the tree, of which only the leaves' times have been set."""
    for entry in range(entries):
        tree[entries + entry].entry = entry
    for row in range(entries - 1, 0, -1):
        left, right = tree[2 * row], tree[2 * row + 1]
        winner = tree[2 * row + _wins(tags, right, left.time_us, left.entry)]
        tree[row].time_us, tree[row].entry = winner.time_us, winner.entry
