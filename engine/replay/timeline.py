"""What the first few workers did over a stretch of time: a bar for each attempt or batch, and their absences."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import Cause, CopyState, Logged, Uses, WorkerState
from engine.replay.moments import MOST_SHOWN
from engine.replay.run import Data, Replay, Rows, among
from engine.replay.wording import CAUSES, Entry, entries

MOST_WORKERS, ROOM_FOR_SLOTS = 24, 96
MOST_OPEN_AT_FIRST = 2000
_ABSENCES = {Logged.CUT_OFF: "cut_off", Logged.EJECTED: "ejected"}
_READ = (Logged.STARTED, Logged.ENDED, Logged.BACKING_OFF, Logged.RELEASED, Logged.WORKER, *_ABSENCES)


class Timeline:
    """`begin` where the machine stands, then `follow` the rows that `concerns` picks. What has no end yet has None."""

    def __init__(self, run: Replay) -> None:
        self._run = run
        pools, most_workers = run.setup.pools[:MOST_SHOWN], run.setup.most_workers()
        self._workers: list[Data] = []
        self._is_shown = np.zeros(run.first_workers[-1] + 1, bool)
        for pool, first, most in zip(pools, run.first_workers, most_workers, strict=False):
            count = min(most, max(min(MOST_WORKERS, ROOM_FOR_SLOTS // pool.concurrency) // len(pools), 1))
            self._is_shown[first : first + count] = True
            rows = range(first, first + count)
            self._workers += [{"row": row, "name": run.worker_name(row), "slots": pool.concurrency} for row in rows]
        self._left_out = sum(most_workers) - len(self._workers)
        self._bars: list[Data] = []
        self._absences: list[Data] = []
        self._bar_of_copy: dict[int, Data] = {}
        self._absent: dict[tuple[int, str], Data] = {}
        self._last_ended: Entry | None = None

    def concerns(self, rows: Rows) -> NDArray[np.bool_]:
        return among(rows["what"], _READ) & self._is_shown[rows["worker"]]

    def begin(self, time_us: int) -> None:
        machine, copies = self._run.machine, self._run.copies
        in_slot = among(copies["state"], (CopyState.RUNNING, CopyState.SLEEPING)) & self._is_shown[copies["worker"]]
        for index in np.flatnonzero(in_slot)[:MOST_OPEN_AT_FIRST].tolist():
            copy = copies[index]
            if index not in self._bar_of_copy:
                sleeps = copy["state"] == CopyState.SLEEPING
                start_us = time_us if sleeps else int(copy["start_us"])
                bar = self._open(index, int(copy["job"]), int(copy["worker"]), start_us, sleeps)
                member = index
                while self._run.blueprint.uses & Uses.BATCHES and (
                    (member := int(machine.table("batch_ring")[member]["after"])) != index
                ):
                    self._join(bar, member)
        for row in (worker["row"] for worker in self._workers):
            worker = machine.table("workers")[row]
            self._set_state(row, worker["state"], time_us)
            self._set_absent(row, "cut_off", worker["cut"], time_us)
            self._set_absent(row, "ejected", worker["ejected"], time_us)

    def follow(self, rows: Rows) -> None:
        for entry in entries(rows[self.concerns(rows)]):
            if entry.what == Logged.WORKER:
                self._set_state(entry.worker, entry.detail, entry.time_us)
            elif entry.what in _ABSENCES:
                self._set_absent(entry.worker, _ABSENCES[entry.what], bool(entry.detail), entry.time_us)
            elif entry.what == Logged.BACKING_OFF:
                self._sleep(entry)
            else:
                self._close(entry)
                if entry.what == Logged.STARTED and entry.detail and self._bars:
                    self._join(self._bars[-1], entry.copy)
                elif entry.what == Logged.STARTED:
                    self._open(entry.copy, entry.job, entry.worker, entry.time_us, sleeps=False)

    def data(self) -> Data:
        # A retry that waits elsewhere leaves its slot in the instant in which it fails.
        bars = [bar for bar in self._bars if not (bar["sleeps"] and bar["from_us"] == bar["to_us"])]
        return {
            "workers": self._workers,
            "left_out": self._left_out,
            "bars": sorted(bars, key=lambda bar: bar["from_us"]),
            "absences": [each for each in self._absences if each["from_us"] != each["to_us"]],
        }

    def _open(self, copy: int, job: int, worker: int, time_us: int, sleeps: bool) -> Data:
        bar = {"worker": worker, "job": job, "jobs": 1, "from_us": time_us, "to_us": None, "sleeps": bool(sleeps)}
        self._bars.append(bar)
        self._bar_of_copy[copy] = bar
        return bar

    def _join(self, bar: Data, copy: int) -> None:
        bar["jobs"] += 1
        self._bar_of_copy[copy] = bar

    def _sleep(self, entry: Entry) -> None:
        ended = self._last_ended
        if ended and (ended.copy, ended.time_us) == (entry.copy, entry.time_us):
            self._open(entry.copy, entry.job, entry.worker, entry.time_us, sleeps=True)

    def _close(self, entry: Entry) -> None:
        bar = self._bar_of_copy.pop(entry.copy, None)
        if bar is not None:
            bar["to_us"] = entry.time_us
        if entry.what == Logged.ENDED:
            self._last_ended = entry
            # A batch shows a failure if it has any.
            if bar is not None and (entry.detail != Cause.SUCCESS or "end" not in bar):
                bar["end"] = CAUSES[entry.detail]

    def _set_state(self, worker: int, state: int, time_us: int) -> None:
        self._set_absent(worker, "down", state == WorkerState.DOWN, time_us)
        self._set_absent(worker, "vacant", state == WorkerState.VACANT, time_us)
        if state == WorkerState.VACANT:
            for kind in _ABSENCES.values():
                self._set_absent(worker, kind, False, time_us)

    def _set_absent(self, worker: int, kind: str, is_absent: bool, time_us: int) -> None:
        if is_absent and (worker, kind) not in self._absent:
            self._absent[worker, kind] = {"worker": worker, "kind": kind, "from_us": time_us, "to_us": None}
            self._absences.append(self._absent[worker, kind])
        elif not is_absent and (absence := self._absent.pop((worker, kind), None)):
            absence["to_us"] = time_us
