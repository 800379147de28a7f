"""A run that can be wound to any moment."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.initial_state import InitialState
from engine.runner.simulator import Simulator

Data = dict[str, Any]
Rows = NDArray[Any]
OUTSIDE = "an outside consumer"
_BEFORE_START, _SPENT = -1, NEVER + 1


class EnoughError(Exception):
    """Raised by a reader of the log that needs no more of it."""


def among(column: Rows, codes: Iterable[int]) -> NDArray[np.bool_]:
    """`np.isin` for a column of small codes, at the cost of one look-up a row."""
    wanted = np.zeros(128, bool)
    wanted[list(codes)] = True
    return wanted.take(column)


class Replay:
    """For one thread at a time. `report` is called every few tens of ms, and whatever it raises stops the work."""

    def __init__(self, setup: ResolvedCell, replication: int = 0, report: Callable[[], None] = lambda: None) -> None:
        self.setup, self._report = setup, report
        self.simulator = self._new_simulator()
        self.simulator.load(setup.resolved)
        self.simulator.draw(replication, lambda share: report())
        self.initial = self._new_initial_state()
        self._restart()
        self.first_workers = [0, *accumulate(self.simulator.table("pools")["worker_rows"].tolist())]

    def seek(self, time_us: int) -> None:
        """Leave the machine just after that instant. Going back means starting again."""
        time_us = min(max(time_us, _BEFORE_START), NEVER)
        if time_us < self._at_us:
            self._restart()
        self._advance(time_us, self._report, logged=False)

    def log(self, until_us: int, consume: Callable[[Rows], None]) -> None:
        """Go on from the last `seek` or `log`, handing over the log a slice at a time. `consume` may have enough."""

        def drain() -> None:
            self._report()
            if len(rows := self.simulator.take_log()):
                consume(rows)

        try:
            self._advance(min(until_us, NEVER), drain, logged=True)
            drain()
        except EnoughError:
            self._at_us = _SPENT

    def figures(self) -> NDArray[np.float64]:
        """The whole run's metrics, by column."""
        self.seek(NEVER)
        self._at_us = _SPENT
        self.simulator.measure()
        return self.simulator.table("figures").copy()

    @property
    def arrivals(self) -> Rows:
        """Those of the jobs that have arrived so far."""
        return self.simulator.table("arrivals")[: self.simulator.state["arrived"]]

    @property
    def jobs(self) -> Rows:
        return self.simulator.table("jobs")[: self.simulator.state["arrived"]]

    @property
    def copies(self) -> Rows:
        return self.simulator.table("copies")[: self.simulator.state["copies_made"]]

    def type_of(self, job: int) -> int:
        return int(self.simulator.table("arrivals")["type"][job])

    def worker_of(self, row: int) -> tuple[str, int]:
        """Its pool's name, and its number there."""
        pool = bisect_right(self.first_workers, row) - 1
        return self.setup.pools[pool].name, row - self.first_workers[pool]

    def worker_name(self, row: int) -> str:
        if row >= self.first_workers[-1]:
            return OUTSIDE
        pool, number = self.worker_of(row)
        return f"worker {number}" if len(self.setup.pools) == 1 else f"{pool} worker {number}"

    def _new_simulator(self) -> Simulator:
        return Simulator()

    def _new_initial_state(self) -> InitialState:
        return InitialState(self.setup, self.simulator.jobs)

    def _restart(self) -> None:
        self.simulator.start(self.initial)
        self._at_us = _BEFORE_START

    def _advance(self, until_us: int, report: Callable[[], None], logged: bool) -> None:
        if until_us > self._at_us:
            # If it is interrupted, the machine is left within an instant.
            self._at_us = _SPENT
            self.simulator.advance(lambda share: report(), until_us, logged)
            self._at_us = until_us
