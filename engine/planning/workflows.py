"""Which job types enqueue which, through `then`."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from engine.spec.errors import spec_error, unknown
from engine.spec.scenario import JobType

if TYPE_CHECKING:
    from engine.traces.scenario_trace import ScenarioTrace


class Workflows:
    """Raises SpecError for an unknown type or a cycle."""

    def __init__(self, job_types: Sequence[JobType], trace: "ScenarioTrace | None" = None) -> None:
        self._job_types, self._trace = job_types, trace
        names = {each.name: index for index, each in enumerate(job_types)}
        # For each type that has any: each one's type, and its jobs for each job of this type.
        self.stages: dict[int, list[tuple[int, float]]] = {}
        for index, each in enumerate(job_types):
            burst = ((trace and trace.burst_size(each.name)) or each.burst) if each.then_after == "burst" else 1
            for place, stage in enumerate(each.then):
                if stage.type not in names:
                    path = ("scenario", "job_types", index, "then", place, "type")
                    raise spec_error(path, unknown("job type", stage.type, names))
                self.stages.setdefault(index, []).append((names[stage.type], stage.count / burst))
        graph = {index: [child for child, _ in stages] for index, stages in self.stages.items()}
        self.enqueued = {child for children in graph.values() for child in children}
        for index in sorted(self.enqueued & self.stages.keys()):
            if job_types[index].then_after == "burst":
                message = 'cannot be "burst" for a type that another enqueues; list its stages in that one\'s then'
                raise spec_error(("scenario", "job_types", index, "then_after"), message)
        try:
            self.parents_first = [index for index in TopologicalSorter(graph).static_order() if index in graph][::-1]
        except CycleError as error:
            cycle = error.args[1][::-1]
            shown = " → ".join(job_types[index].name for index in cycle[:8]) + " → …" * (len(cycle) > 8)
            raise spec_error(("scenario", "job_types", cycle[0], "then"), f"would never end: {shown}") from None

    def __bool__(self) -> bool:
        return bool(self.stages)

    def varies(self, index: int) -> bool:
        """Whether two jobs of the type can bring different numbers of jobs."""
        each = self._job_types[index]
        is_recorded = self._trace and any(self._trace.is_as_recorded(each.name, n) for n in range(len(each.then)))
        return bool(is_recorded) or each.then_after == "burst" or any(stage.count % 1 for stage in each.then)

    def following(self, arriving: Sequence[float]) -> list[float]:
        """If so many jobs of each type arrive and all succeed, how many of each type they go on to enqueue."""
        enqueued = [0.0] * len(arriving)
        for index in self.parents_first:
            for child, count in self.stages[index]:
                enqueued[child] = min(enqueued[child] + (arriving[index] + enqueued[index]) * count, 1e30)
        return enqueued
