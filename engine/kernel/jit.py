"""How kernel functions are marked for compiling, and the few primitives that compile to one instruction."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from engine.kernel.state import State
from engine.kernel.state.fields import Table

Function = TypeVar("Function", bound=Callable[..., Any])

# Every kernel function, and whether it is always inlined.
FUNCTIONS: dict[Callable[..., Any], bool] = {}

CACHE_LINE_BYTES = 64


def inlined(function: Function) -> Function:
    """For what nearly every job passes through. Inlining lets the compiler drop the mechanisms that are off."""
    FUNCTIONS[function] = True
    return function


def compiled(function: Function) -> Function:
    """For the rest. It is never inlined, which keeps the loop small."""
    FUNCTIONS[function] = False
    return function


def uses(s: State, features: int) -> bool:
    """Whether any of these bits of `Feature` is on."""
    return s.features & features != 0


def using_only(s: State, features: int) -> State:
    """The same state, with a promise to the compiler that every other feature is off."""
    return s


def is_checked() -> bool:
    """False in the release build, which therefore drops the assertions that stand under it."""
    return True


def wrapped(value: int) -> int:
    """Overflow as a compiled 64-bit integer does."""
    return (value + 2**63) % 2**64 - 2**63


def lowest_bit(word: int) -> int:
    return (word & -word).bit_length() - 1


def count_bits(word: int) -> int:
    return (word % 2**64).bit_count()


def float_bits(value: float) -> int:
    """The bits of a float. For positive values they rise with its logarithm."""
    bits: int = struct.unpack("q", struct.pack("d", value))[0]
    return bits


def float_of_bits(bits: int) -> float:
    value: float = struct.unpack("d", struct.pack("q", bits))[0]
    return value


def either(condition: bool, chosen: int, other: int) -> int:
    """A choice that is never compiled to a branch, for conditions that the processor cannot predict."""
    return chosen if condition else other


def rarely(condition: bool) -> bool:
    """Tells the compiler to keep what the condition guards out of the way, behind a branch."""
    return condition


def copy_memory(target: int, source: int, size: int) -> None:
    """From one address to another."""
    ctypes.memmove(target, source, size)


def preload(table: Table[Any], index: int) -> None:
    """Start to bring a row into the processor's cache. It is safe with any index."""
