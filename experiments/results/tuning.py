"""What a tuning's page and report show beside its finalists."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from engine import Experiment
from engine.planning.replications import first_replications
from engine.spec.goals import parse_requirement
from engine.tuning.result import Exploration, spending
from experiments.results.charts import Chart
from experiments.results.charts.pareto import pareto
from experiments.results.points import Point
from experiments.results.reading import Reading


class TuningView:
    """`found` holds `runs` and `search`, as a tuning's result does."""

    def __init__(self, reading: Reading, found: Mapping[str, Any]) -> None:
        self._reading, self._runs, self._search = reading, found["runs"], Exploration.model_validate(found["search"])

    @property
    def spending(self) -> str:
        reading = self._reading
        usual = searched_with(reading.experiment, self._search.replications, reading.points)
        return spending(self._search, self._runs, usual)

    @property
    def replications(self) -> int:
        """Of each finalist."""
        return self._search.replications

    @cached_property
    def chart(self) -> Chart | None:
        reading = self._reading
        finalists, leader = [point.name for point in reading.points.values()], reading.findings.leader(0)
        requirements = [*map(parse_requirement, reading.experiment.require)]
        return pareto(
            self._search, requirements, finalists, None if leader is None else finalists[leader], reading.link
        )


def searched_with(experiment: Experiment, so_far: int, finalists: Mapping[int, Point]) -> int:
    """The most replications that the search gave a cell. Its stored count says so only until there are finalists."""
    jobs = [point.jobs or 0 for point in finalists.values()]
    return first_replications(experiment, max(jobs)) if jobs else experiment.replications or so_far


def command_for(file: str, found: Mapping[str, Any]) -> str:
    """The command that gives an experiment's result again. `found` is empty unless it is a tuning."""
    return f"queuelab tune {file} --budget {found['search']['budget']}" if found else f"queuelab run {file}"
