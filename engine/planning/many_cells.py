"""What keeps an experiment of thousands of small cells cheap."""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar

Table = TypeVar("Table")
Derived = TypeVar("Derived")


def once_for_each(derive: Callable[[Table], Derived]) -> Callable[[Table], Derived]:
    """A cache for a table that cells share. It goes by identity, since a hash would read every key."""
    known: dict[int, Derived] = {}

    @wraps(derive)
    def derived(table: Table) -> Derived:
        if (identity := id(table)) not in known:
            known[identity] = derive(table)
            weakref.finalize(table, known.pop, identity, None)
        return known[identity]

    return derived


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making many objects that stay. The collector's walks over them can take longer than making them."""
    if collecting := gc.isenabled():  # If not, another thread may be about to switch it on again.
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
