"""What a tuning's page and report show beside its finalists."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from engine.planning.grid import Grid
from engine.spec.goals import parse_requirement
from engine.tuning.result import Exploration, spending
from experiments.results.charts import Chart
from experiments.results.charts.pareto import pareto
from experiments.results.reading import Reading


class TuningView:
    """`found` holds `runs` and `search`, as a tuning's result does."""

    def __init__(self, reading: Reading, found: Mapping[str, Any]) -> None:
        self._reading, self._runs, self._search = reading, found["runs"], Exploration.model_validate(found["search"])

    @property
    def spending(self) -> str:
        return spending(self._search, self._runs, Grid(self._reading.experiment).replications)

    @cached_property
    def chart(self) -> Chart | None:
        reading = self._reading
        finalists, leader = [point.name for point in reading.points.values()], reading.findings.leader(0)
        requirements = [*map(parse_requirement, reading.experiment.require)]
        return pareto(
            self._search, requirements, finalists, None if leader is None else finalists[leader], reading.link
        )


def command_for(file: str, found: Mapping[str, Any]) -> str:
    """The command that gives an experiment's result again. `found` is empty unless it is a tuning."""
    return f"queuelab tune {file} --budget {found['search']['budget']}" if found else f"queuelab run {file}"
