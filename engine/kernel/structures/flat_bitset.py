"""Sets in `s.bits` that are plain rows of words, so that two can be intersected a word at a time."""

from engine.kernel.codes import NONE
from engine.kernel.jit import inlined, lowest_bit, wrapped
from engine.kernel.state import State


def words_for(size: int) -> int:
    return (size >> 6) + 1


@inlined
def has(s: State, start: int, member: int) -> bool:
    return s.bits[start + (member >> 6)] >> (member & 63) & 1 != 0


@inlined
def put(s: State, start: int, member: int, present: bool) -> None:
    word, bit = start + (member >> 6), wrapped(1 << (member & 63))
    s.bits[word] = (s.bits[word] & ~bit) | (bit if present else 0)


@inlined
def first_shared(s: State, start: int, other: int, words: int, lowest: int) -> int:
    """The first member of both sets that is at or above `lowest`, or NONE."""
    word = lowest >> 6
    shared = (s.bits[start + word] & s.bits[other + word]) >> (lowest & 63) << (lowest & 63)
    while not shared:
        word += 1
        if word == words:
            return NONE
        shared = s.bits[start + word] & s.bits[other + word]
    return (word << 6) + lowest_bit(shared)
