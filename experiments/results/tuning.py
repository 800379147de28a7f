"""What a tuning's page and report show beside its finalists."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from engine.planning.plan import objective_of
from engine.planning.replications import first_replications
from engine.spec.goals import parse_requirement
from engine.tuning.result import Exploration, Headroom, spending
from experiments.results.charts import Chart
from experiments.results.charts.pareto import pareto
from experiments.results.reading import Reading


class TuningView:
    """`found` holds `runs` and `search`, as a tuning's result does."""

    def __init__(self, reading: Reading, found: Mapping[str, Any]) -> None:
        self._reading, self._runs, self._search = reading, found["runs"], Exploration.model_validate(found["search"])
        self._headroom = Headroom.model_validate(found["headroom"]) if found.get("headroom") else None

    @property
    def spending(self) -> str:
        experiment, jobs = self._reading.experiment, [point.jobs or 0 for point in self._reading.points.values()]
        # The search's own count of replications is stored only until the finalists' takes its place.
        usual = first_replications(experiment, max(jobs)) if jobs else self._search.replications
        return spending(self._search, self._runs, usual, self._headroom)

    @property
    def replications(self) -> int:
        """Of each finalist."""
        return self._search.replications

    @property
    def best(self) -> int | None:
        return self._reading.findings.leader(0)

    @cached_property
    def chart(self) -> Chart | None:
        reading = self._reading
        finalists, leader = [point.name for point in reading.points.values()], self.best
        requirements = [*map(parse_requirement, reading.experiment.require)]
        return pareto(
            self._search,
            objective_of(reading.experiment),
            requirements,
            finalists,
            None if leader is None else finalists[leader],
            reading.link,
        )


def command_for(file: str, is_tuning: bool, chosen_budget: int | None) -> str:
    """The command that gives a result again. An automatic budget is not stated, since that would cap the finalists."""
    return f"queuelab {'tune' if is_tuning else 'run'} {file}" + f" --budget {chosen_budget}" * bool(chosen_budget)
