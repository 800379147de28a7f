"""A run's *course*: a few running totals, read at a few hundred times, by which to compare it with another run."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain, count

from engine.replay.run import Data, Replay
from engine.runner.arrays import view

MAX_STEPS, STEPS_A_DOUBLING, CLOSE_STEPS = 600, 16, 200
# What stands at a moment, as against what adds up.
LEVELS = ("backlog", "workers")
_OF_TYPES = {
    "lost": ("dead", "dropped"),
    "duplicates": ("duplicates",),
    "out_of_order": ("out_of_order",),
    "on_time": ("on_time",),
    "retries": ("retries",),
    "timeouts": ("timeouts",),
    "jobs": ("arrived",),
    "finished": ("all_done", "all_dead", "all_dropped", "all_merged"),
}
_COLUMNS = list(chain.from_iterable(_OF_TYPES.values()))


def shared_times(busy_us: int, end_us: int, incidents: Iterable[Data]) -> list[int]:
    """Times that another run will have too, however long it is: each step divides all the longer ones."""
    steps = chain((5**power for power in range(6)), (5**6 << power for power in count()))
    step = next(each for each in steps if each * MAX_STEPS >= busy_us)
    times = [0]
    while times[-1] <= end_us:
        # The wait for the last retries may last weeks, so its steps grow.
        while times[-1] > busy_us and times[-1] >= 2 * STEPS_A_DOUBLING * step:
            step = next(steps)
        times.append((times[-1] // step + 1) * step)
    # In a long run, a whole incident can fit between two steps.
    edges = (time for each in incidents for time in (each["from_us"], each["to_us"]))
    return sorted({*times, *(time for time in edges if time <= end_us)})


class Recorder:
    """Reads the totals just before each of the times, as the run is played through it."""

    def __init__(self, run: Replay, times_us: list[int], job_type: str = "") -> None:
        self._run, self._times_us = run, times_us
        self._type = run.setup.resolved.type_names.index(job_type) if job_type else None
        self._types: list[tuple[int, ...]] = []
        self._system: list[tuple[int, int, float]] = []

    def play(self, until_us: int) -> None:
        for time_us in self._times_us[len(self._types) : bisect_left(self._times_us, until_us + 2)]:
            self._run.play(time_us - 1)
            self._read(time_us)
        self._run.play(until_us)

    def _read(self, time_us: int) -> None:
        counts, stats, types = self._run.state.run, self._run.state.stats, view(self._run.state.types)
        if self._type is None and len(types) > 1:
            self._types.append(tuple(int(types[column].sum()) for column in _COLUMNS))
        else:
            self._types.append(types[_COLUMNS][self._type or 0].item())
        # The kernel's clock, and the area with it, already stands at the next instant.
        area = stats.totals.backlog_area - (counts.arrived - counts.outcomes) * float(counts.now_us - time_us)
        self._system.append((stats.workers, stats.batches, area))

    def finish(self) -> Data:
        self.play(self._times_us[-1] - 1)
        columns = dict(zip(_COLUMNS, zip(*self._types, strict=True), strict=True))
        totals = {
            name: list(map(sum, zip(*(columns[part] for part in parts), strict=True)))
            for name, parts in _OF_TYPES.items()
        }
        workers, batches, area = map(list, zip(*self._system, strict=True))
        backlog = [arrived - over for arrived, over in zip(totals["jobs"], totals.pop("finished"), strict=True)]
        return {
            "times_us": self._times_us,
            "values": totals | {"backlog": backlog, "workers": workers, "batches": batches},
            # The kernel keeps an exact area only for all jobs together.
            "areas": {"backlog": area} if self._type is None else {},
        }


def course(run: Replay, from_us: int, to_us: int, job_type: str = "") -> Data:
    """A close look at one stretch."""
    times_us = sorted({from_us + (to_us - from_us) * step // CLOSE_STEPS for step in range(CLOSE_STEPS + 1)})
    run.seek(from_us - 1)
    return Recorder(run, times_us, job_type).finish()
