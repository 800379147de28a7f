"""Snapshots along a long run, so that a replay can jump without simulating from the start."""

from collections.abc import Callable

from engine.runner.simulator import Simulator
from engine.runner.snapshots import Snapshot

MAX_SNAPSHOTS, MAX_BYTES = 128, 50 * 10**6


class Checkpoints:
    """Replays of one run may share them, on any threads. When there are too many, every other one goes."""

    def __init__(self, spacing: int = 1 << 20) -> None:
        self._spacing = spacing  # In events.
        self._snapshots: tuple[Snapshot, ...] = ()

    def offer(self, simulator: Simulator) -> None:
        kept = self._snapshots
        if simulator.is_over or simulator.state.run.events < self._spacing + (kept[-1].run.events if kept else 0):
            return
        if simulator.memory.bytes_in_use() + simulator.initial.block.nbytes > MAX_BYTES // 4:
            return
        kept = (*kept, Snapshot(simulator))
        while len(kept) > MAX_SNAPSHOTS or (len(kept) > 1 and sum(each.size for each in kept) > MAX_BYTES):
            kept, self._spacing = kept[1::2], 2 * self._spacing
        self._snapshots = kept

    def latest(self, fits: Callable[[Snapshot], bool]) -> Snapshot | None:
        return next(filter(fits, reversed(self._snapshots)), None)
