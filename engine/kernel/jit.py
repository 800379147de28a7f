"""How kernel functions are marked for compiling, and the few primitives that compile to one instruction."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

State: TypeAlias = Any
Table: TypeAlias = Any
Row: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

# Every kernel function, and whether it is always inlined.
FUNCTIONS: dict[Callable[..., Any], bool] = {}


def inlined(function: Function) -> Function:
    """For what nearly every job passes through. Inlining lets the compiler drop the mechanisms that are off."""
    FUNCTIONS[function] = True
    return function


def compiled(function: Function) -> Function:
    FUNCTIONS[function] = False
    return function


class Codes(type):
    """The metaclass of a set of integer constants that compiled code can read."""

    if TYPE_CHECKING:

        def __getattr__(cls, name: str) -> int: ...


def wrapped(value: int) -> int:
    """Overflow as a compiled 64-bit integer does."""
    return (value + 2**63) % 2**64 - 2**63


def lowest_bit(word: int) -> int:
    return (word & -word).bit_length() - 1


def float_bits(value: float) -> int:
    """The bits of a float. For positive values they rise with its logarithm."""
    bits: int = struct.unpack("q", struct.pack("d", value))[0]
    return bits


def either(condition: bool, chosen: int, other: int) -> int:
    """A choice that is never compiled to a branch, for conditions that the processor cannot predict."""
    return chosen if condition else other


def prefetch(row: Row) -> None:
    """Start to load a row that will be needed soon. It is safe on any address."""


def using_only(s: State, features: int) -> State:
    """The same state, with a promise to the compiler that every other feature is off."""
    return s
