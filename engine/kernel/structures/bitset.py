"""Sets of small integers in `s.bits`, with a quick "next member". A set is named by its first word and its size.

A set of 64 or more has a summary after its words, with a bit for each word that is not empty.
"""

from engine.kernel.codes import NONE
from engine.kernel.jit import compiled, either, inlined, lowest_bit, wrapped
from engine.kernel.state import State


def words_for(size: int) -> int:
    return (size >> 6) + 1 + ((size >> 12) + 2 if size >= 64 else 0)


@inlined
def put(s: State, start: int, size: int, member: int, present: bool) -> None:
    word = member >> 6
    bit = wrapped(1 << (member & 63))
    bits = (s.bits[start + word] & ~bit) | (bit if present else 0)
    s.bits[start + word] = bits
    if size >= 64:
        summary = start + (size >> 6) + 1 + (word >> 6)
        bit = wrapped(1 << (word & 63))
        s.bits[summary] = (s.bits[summary] & ~bit) | (bit if bits else 0)


@inlined
def first_from(s: State, start: int, size: int, lowest: int) -> int:
    """The first member at or above `lowest`, which is at most `size`, or NONE."""
    ahead = s.bits[start + (lowest >> 6)] >> (lowest & 63)
    if ahead:
        return lowest + lowest_bit(ahead)
    return _first_from_word(s, start, size, (lowest >> 6) + 1) if size >= 64 else NONE


@compiled
def _first_from_word(s: State, start: int, size: int, word: int) -> int:
    summary = start + (size >> 6) + 1
    while word <= size >> 6:
        ahead = s.bits[summary + (word >> 6)] >> (word & 63)
        if ahead:
            word += lowest_bit(ahead)
            return (word << 6) + lowest_bit(s.bits[start + word])
        word = (word | 63) + 1
    return NONE


@inlined
def next_around(s: State, start: int, size: int, lowest: int) -> int:
    """The first member at or above `lowest`, going round to the start."""
    if size < 64:
        bits = s.bits[start]
        ahead = bits >> lowest << lowest
        return lowest_bit(either(ahead != 0, ahead, bits)) if bits else NONE
    member = first_from(s, start, size, lowest)
    return member if member != NONE else _first_from_word(s, start, size, 0)


@inlined
def any_member(s: State, start: int, size: int) -> bool:
    if size < 4096:
        return s.bits[start + (size >> 6) + 1 if size >= 64 else start] != 0
    return _first_from_word(s, start, size, 0) != NONE
