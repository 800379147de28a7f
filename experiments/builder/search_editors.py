"""The forms of a sweep and of a tuning: an experiment, with what varies and what is required put first."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Any, ClassVar, Self

from django.contrib.auth.models import User

import engine
from engine import Experiment, Plan
from engine.spec.errors import KeyPath, refusal
from engine.spec.scenario import Scenario
from engine.spec.values import Spec
from engine.tuning import Space
from engine.units import counted, show_time
from experiments import models, runs
from experiments.builder import starters
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.containers import Rows
from experiments.builder.controls import Box, Texts
from experiments.builder.entries import Entry
from experiments.builder.layout import Hint
from experiments.builder.ranges import WORKERS, Suggestion, suggested
from experiments.runs.forecast import seconds_for

WORK_PER_CELL = 10_000  # Putting a cell together and storing it, in jobs.
BUDGET = Box(
    kind="number",
    label="Budget",
    help="The most runs to spend. Left out, it is at most a fifth of a large grid's.",
    hint=Hint(unit="runs", placeholder="automatic"),
)


class SweepEditor(CompareEditor):
    template = "builder/sweep.html"
    previews_calmest = True  # Some of its cells are meant to be overloaded; only all of them would be a mistake.
    objective: ClassVar[str] = "latency_p95"
    first_keys: ClassVar[tuple[str, ...]] = (WORKERS,)

    @classmethod
    def filled(cls, data: dict[str, Any], library: Sequence[str] = ()) -> Self:
        """What the data leaves open is filled with a first question."""
        if "vary" not in data:
            scenario = engine.parse(Scenario, data["scenario"])
            vary = {each.key: each.values for each in suggested(scenario) if each.key in cls.first_keys}
            data = {"objective": cls.objective, "require": ["latency_p95 < 30s", "lost < 0.1%"], "vary": vary} | data
        if "policies" not in data and not library:
            data = data | {"policies": [{"name": "today", **starters.POLICY}]}
        return super().filled(data, library)

    @property
    def question(self) -> list[Entry]:
        return [self.experiment.parts[key] for key in ("require", "objective", "replications")]

    @property
    def suggestions(self) -> list[Suggestion]:
        """Common settings, with ranges around what the form holds."""
        try:
            scenario = engine.parse(Scenario, self.experiment.parts["scenario"].value)
        except engine.SpecError:
            scenario = Scenario()
        return suggested(scenario)

    def varying(self, key: str) -> Self:
        """This form with one more row under `vary`, and all else as typed."""
        rows, texts = self.experiment.parts["vary"], self.texts.copy()
        chosen = next((each for each in self.suggestions if each.key == key), None)
        if chosen is None or key in rows.parts:
            return self
        assert isinstance(rows.control, Rows)
        texts.appendlist(rows.name, row := token_hex(4))
        rows.control.row.write({"key": key, "value": chosen.values}, f"{rows.name}.{row}", texts)
        return type(self)(texts)

    def planned(self, experiment: Experiment) -> Plan:
        if not 1 <= len(experiment.vary) <= 2:
            raise refusal(("vary",), "a sweep takes one setting or two; to search among more, use Tune")
        return engine.plan(experiment)

    def preview(self, checked: Plan) -> dict[str, Any]:
        return super().preview(checked) | {"takes": _about(checked.work + WORK_PER_CELL * len(checked.cells))}


class TuneEditor(SweepEditor):
    """What it checks and previews is a sample of the cells."""

    template = "builder/tune.html"
    objective = "worker_seconds"
    first_keys = (WORKERS, "policy.retry.max_attempts", "policy.retry.base")

    def __init__(self, texts: Texts) -> None:
        super().__init__(texts)
        self.budget = BUDGET.read("budget", texts)

    @property
    def roots(self) -> list[Entry]:
        return [*super().roots, self.budget]

    @property
    def question(self) -> list[Entry]:
        return [*super().question, self.budget]

    def locate(self, path: KeyPath) -> tuple[Entry, KeyPath] | None:
        return (self.budget, ()) if path == ("budget",) else super().locate(path)

    def planned(self, experiment: Experiment) -> Plan:
        text = self.budget.text.strip().replace(",", "")
        if text and not (text.isdecimal() and len(text) < 16):
            raise refusal(("budget",), "must be a whole number of runs")
        self._space = Space(experiment, int(text) if text else None)
        return self._space.sample

    def submit(self, checked: Plan, user: User, token: str) -> models.Experiment:
        return runs.submit(user, self._space.experiment, form_token=token, tune=True, budget=self._space.budget)

    def exported(self, checked: Plan) -> tuple[str, Spec]:
        return checked.experiment.name, self._space.experiment

    def preview(self, checked: Plan) -> dict[str, Any]:
        space = self._space
        size = f"to search {counted(space.grid.size, 'cell')}, and confirm the finalists on fresh replications"
        takes = _about(space.budget * (checked.work / checked.runs + WORK_PER_CELL))
        return CompareEditor.preview(self, checked) | {
            "plan": None,
            "budget": space.budget,
            "size": size,
            "takes": takes,
        }


def _about(work: float) -> str:
    seconds = seconds_for(work)
    return "a few seconds" if seconds < 5 else f"about {show_time(float(f'{seconds:.1g}'))}"
