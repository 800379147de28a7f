"""A run that can be wound to any moment."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, Feature
from engine.kernel.state.run import JobRecord
from engine.metrics import METRICS
from engine.planning.resolved_cell import ResolvedCell
from engine.replay.appended import Appended
from engine.replay.checkpoints import Checkpoints
from engine.runner.arrays import Rows, dtype_of, joined, put, view
from engine.runner.initial_state import InitialState
from engine.runner.key_texts import KeyTexts, key_text, key_texts
from engine.runner.partial_result import PartialResult
from engine.runner.simulator import Simulator
from engine.runner.sources import WorkloadTables
from engine.spec.limits import SizeLimits

Data = dict[str, Any]
# It is given rows that are valid only until it returns.
Consume = Callable[[Rows], None]
OUTSIDE = "an outside consumer"
BEFORE_START = -1
_SPENT = NEVER + 1


class EnoughError(Exception):
    """Raised by a reader of the log that needs no more of it."""


class Ending(NamedTuple):
    time_us: int
    window_end_us: int  # NONE if the measurement window was still open.
    events: int
    stop_reason: str | None


def among(column: Rows, codes: Iterable[int]) -> NDArray[np.bool_]:
    """`np.isin` for a column of small codes, at the cost of one look-up a row."""
    wanted = np.zeros(128, bool)
    wanted[list(codes)] = True
    return wanted.take(column)


class Replay:
    """For one thread at a time. `report` is called every few tens of ms, and whatever it raises stops the work.

    With `appended` incidents it is a sandbox's run. That is short, and keeps a record of every job.
    """

    def __init__(
        self,
        setup: ResolvedCell,
        replication: int = 0,
        report: Callable[[], None] = lambda: None,
        checkpoints: Checkpoints | None = None,
        appended: Appended | None = None,
        limits: SizeLimits | None = None,
    ) -> None:
        self.setup, self._report, self._checkpoints = setup, report, checkpoints or Checkpoints()
        self._kept = None if appended is None else np.empty(0, dtype_of(JobRecord))
        self._appended_keys = appended.keys if appended else {}
        self._ending: Ending | None = None
        self._kept_at = -1  # The work done when `_kept` last had the jobs in flight too.
        self.simulator = simulator = Simulator(limits=limits)
        self.state = simulator.state
        simulator.load(WorkloadTables(setup.resolved, appended.sources if appended else None))
        simulator.write_to(PartialResult.blank())
        simulator.draw(replication, lambda share: report())
        more = (appended.incidents, appended.features) if appended else (None, 0)
        self._initial = InitialState(setup, simulator.jobs, more_incidents=more[0], more_features=more[1])
        self._restart()
        self.first_workers = [0, *accumulate(view(self.state.pools)["worker_rows"].tolist())]
        durations = view(self.state.arrivals)["duration_us"][: min(self.state.workload.count, 1000)]
        self.typical_duration_us = float(durations.mean()) if len(durations) else None

    def seek(self, time_us: int) -> None:
        """Leave the simulator just after that instant. Going back means starting again, or from a checkpoint."""
        time_us = min(max(time_us, BEFORE_START), NEVER)
        self._resume(lambda now_us, jobs, events: now_us <= time_us, self._earliest_us <= time_us)
        self.play(time_us)

    def approach(self, job: int = NEVER, event: int = NEVER, time_us: int = NEVER) -> None:
        """Stop somewhere before that job arrives, that event is logged and that instant begins, to `log` from there."""

        def is_before(now_us: int, jobs: int, events: int) -> bool:
            return now_us < time_us and jobs <= job and events <= event

        def stop_if_near() -> None:
            if self.arrived + self.simulator.slice_events > job:
                raise EnoughError

        self._resume(is_before, self._earliest_us < _SPENT and is_before(self._earliest_us, self.arrived, self.events))
        # A slice can log any number of events, so only a checkpoint brings one nearer.
        if event == NEVER:
            with suppress(EnoughError):
                stop_if_near()
                self._advance(time_us - 1, stop_if_near, 0)

    def play(self, until_us: int) -> None:
        """Go on through every instant up to that one."""
        self._advance(until_us, lambda: None, 0)

    def log(self, until_us: int, consume: Consume, consume_records: Consume | None = None) -> None:
        """`play`, handing over the log a slice at a time, and finished jobs' records. A reader may have enough."""

        def drain() -> None:
            if consume_records:
                consume_records(self._take_records())
            if len(rows := self.simulator.take_log()):
                consume(rows)

        with suppress(EnoughError):
            self._advance(min(until_us, NEVER), drain, Feature.LOG | Feature.RECORDS * bool(consume_records))

    def records(self, until_us: int, consume: Consume) -> None:
        """Hand over a record of each job as it stands at that instant, in no order, and leave the run there."""
        if self._kept is not None:
            self.seek(until_us)
            consume(self.jobs)
            return
        self._restart()
        self.records_from_here(until_us, consume)
        consume(self.simulator.live_records())

    def records_from_here(self, until_us: int, consume: Consume) -> None:
        """`play`, handing over finished jobs' records. A reader may have enough."""
        with suppress(EnoughError):
            self._advance(min(until_us, NEVER), lambda: consume(self._take_records()), Feature.RECORDS)

    def figures(self) -> NDArray[np.float64]:
        """The whole run's metrics, by column."""
        if not self._is_measurable:
            self._restart()
        self.play(NEVER)
        self.ending()  # Once it is measured, only simulating it again would tell.
        self.spend()
        self.simulator.measure(lambda share: self._report())
        return view(self.state.figures)[: len(METRICS)].copy()

    def ending(self) -> Ending:
        """The first call winds the run to its end."""
        if self._ending is None:
            self.seek(NEVER)
            self._ending = Ending(self.state.run.now_us, self.state.stats.window_end_us, self.events, self.stop_reason)
        return self._ending

    def spend(self) -> None:
        """Call before changing the simulator's state, so that it is not used again."""
        self._earliest_us, self._is_measurable = _SPENT, False

    @property
    def arrived(self) -> int:
        return self.state.run.arrived

    @property
    def events(self) -> int:
        """How many the log has up to here."""
        return self.state.usage.log_total

    @property
    def stop_reason(self) -> str | None:
        """Why the run was stopped by now, if it was."""
        return self.simulator.stop.reason if self.simulator.stop else None

    @property
    def jobs(self) -> Rows:
        """Of a sandbox's run: the record of each job that has arrived, by number."""
        assert self._kept is not None
        if self._kept_at != self.state.run.events:
            self._keep(self.simulator.live_records())
            self._kept_at = self.state.run.events
        return self._kept[: self.arrived]

    @property
    def deliveries(self) -> Rows:
        return view(self.state.deliveries)[: self.state.usage.deliveries.made]

    @cached_property
    def key_texts(self) -> KeyTexts:
        return key_texts(self.setup.resolved) | self._appended_keys

    def key_text(self, number: int) -> str | None:
        return key_text(self.key_texts, number)

    def worker_of(self, row: int) -> tuple[str, int]:
        """Its pool's name, and its number there."""
        pool = bisect_right(self.first_workers, row) - 1
        return self.setup.pools[pool].name, row - self.first_workers[pool]

    def worker_name(self, row: int) -> str:
        if row >= self.first_workers[-1]:
            return OUTSIDE
        pool, number = self.worker_of(row)
        return f"worker {number}" if len(self.setup.pools) == 1 else f"{pool} worker {number}"

    def _restart(self) -> None:
        self.simulator.start(self._initial)
        # The earliest instant that `seek` can reach without going back.
        self._earliest_us, self._is_measurable, self._kept_at = BEFORE_START, True, -1

    def _resume(self, fits: Callable[[int, int, int], bool], may_go_on: bool) -> None:
        """From the latest place whose time, jobs and logged events fit: a checkpoint, the present or the start."""
        saved = self._checkpoints.latest(lambda each: fits(each.run.now_us, each.run.arrived, each.log_total))
        if may_go_on and (saved is None or saved.run.events <= self.state.run.events):
            return
        self._restart()
        if saved:
            saved.restore(self.simulator)
            self._earliest_us, self._is_measurable = saved.run.now_us, False

    def _advance(self, until_us: int, after_slice: Callable[[], None], outputs: int) -> None:
        def between_slices(share: float) -> None:
            self._earliest_us = max(self._earliest_us, min(self.state.run.now_us, until_us))
            after_slice()
            if self._kept is None:
                self._checkpoints.offer(self.simulator)
            else:
                self._take_records()
            self._report()

        self.simulator.advance(
            between_slices, until_us, outputs | Feature.LOG_COUNT | Feature.RECORDS * (self._kept is not None)
        )

    def _take_records(self) -> Rows:
        records = self.simulator.take_records()
        if self._kept is not None:
            self._keep(records)
        return records

    def _keep(self, records: Rows) -> None:
        assert self._kept is not None
        if len(self._kept) < self.arrived:
            self._kept = joined(self._kept, np.empty(self.arrived, self._kept.dtype))
        put(self._kept, records["number"], records)
