"""An outage hits only the jobs that call its dependency, which is easy to leave out. The form offers to join them."""

from collections.abc import Iterable
from dataclasses import dataclass

from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import TableControl, append_row
from experiments.builder.controls import Texts

UNNAMED = "api"


@dataclass(frozen=True)
class IdleOutage:
    """An outage in a scenario whose job types call nothing."""

    scenario: BoundControl
    outage: BoundControl

    @property
    def dependency(self) -> str:
        return self.outage.parts["dependency"].text.strip() or next(filter(None, self._declared), UNNAMED)

    @property
    def _declared(self) -> list[str]:
        return [row.title for row in self.scenario.parts["dependencies"].children]

    def joined(self, typed: Texts) -> Texts:
        """The form with the dependency declared and called by every job type, and all else as typed."""
        texts, rows = typed.copy(), self.scenario.parts["dependencies"]
        if self.dependency not in self._declared:
            row = next((row.last_part for row in rows.children if not row.title), "") or append_row(rows, {}, texts)
            texts[f"{rows.name}.{row}.name"] = self.dependency
        for job_type in self.scenario.parts["job_types"].children:
            texts[job_type.parts["dependency"].name] = self.dependency
        return texts


def idle_outage(entries: Iterable[BoundControl]) -> IdleOutage | None:
    scenario = next(
        (each for each in entries if isinstance(each.control, TableControl) and "job_types" in each.parts), None
    )
    if scenario is None or scenario.parts["dependencies"].text:  # Rows that are edited as text have no inputs to fill.
        return None
    job_types = scenario.parts["job_types"].children
    if not job_types or any(row.parts["dependency"].is_set for row in job_types):
        return None
    shapes = (row.chosen for row in scenario.parts["incidents"].children if row.value["kind"] == "outage")
    return IdleOutage(scenario, outage) if (outage := next(shapes, None)) else None
