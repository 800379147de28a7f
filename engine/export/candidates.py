"""What is exported, and the baseline that it is a change from."""

from typing import NamedTuple

from engine.planning.cells import Cell, CellMaker, Values, is_today
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.experiment import Experiment
from engine.spec.policy import Policy


class Candidate(NamedTuple):
    """A policy or a cell. A policy has no `setup` where there is no scenario."""

    name: str
    policy: Policy
    setup: ResolvedCell | None = None

    @classmethod
    def of(cls, cell: Cell) -> "Candidate":
        return cls(cell.name, cell.setup.policy, cell.setup)

    @property
    def system(self) -> str | None:
        return self.policy.preset and self.policy.preset.partition("-")[0]

    def runs_on(self, system: str) -> bool:
        return self.system in (None, system)


def today_in(policies: tuple[Policy, ...]) -> int | None:
    return next((index for index, policy in enumerate(policies) if is_today(policy.name)), None)


def as_written(experiment: Experiment, policy: int, circumstances: Values) -> Candidate:
    """A policy with none of the choices in `vary`. It meets the same circumstances, since those are no change."""
    return Candidate.of(CellMaker(experiment).cell(policy, circumstances))._replace(
        name=experiment.policies[policy].name
    )
