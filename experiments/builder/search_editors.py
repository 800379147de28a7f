"""The forms of a sweep and of a tuning: an experiment, with what varies and what is required put first."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

from django.contrib.auth.models import User

import engine
from engine import Experiment, Plan
from engine.spec.errors import KeyPath, spec_error
from engine.spec.values import Spec
from engine.tuning import Space
from engine.units import counted, show_time
from experiments import execution, models
from experiments.builder import starters
from experiments.builder.bound_controls import BoundControl
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.containers import append_row
from experiments.builder.controls import Box, Texts
from experiments.builder.layout import Hint
from experiments.builder.policy_rows import without_offered_change
from experiments.builder.ranges import ATTEMPTS, FIRST_WAIT, WORKERS, Suggestion, first_requirements, suggested
from experiments.execution import forecast
from experiments.models.experiment import Origin

WORK_PER_CELL = 10_000  # Putting a cell together and storing it, in jobs.
FIRST_OBJECTIVE = "worker_seconds"  # Of a tuning, which always needs one.
WHOLE_NUMBER = re.compile("[0-9]{1,15}|[0-9]{1,3}(,[0-9]{3}){1,4}")
BUDGET = Box(
    kind="number",
    label="Budget",
    help="The most runs to spend on the search. Left out, it takes at most a fifth of a large grid's, and the "
    "finalists may get more. Finding the best configuration's headroom takes some more in either case.",
    hint=Hint(unit="runs", placeholder="automatic"),
)


class SweepEditor(CompareEditor):
    template = "builder/sweep.html"
    varies_settings = True  # So it needs no changed copy of `today`.
    previews_calmest = True  # Some of its configurations are meant to be overloaded, but not all.
    first_keys: ClassVar[tuple[str, ...]] = (WORKERS,)
    most_first: ClassVar[int | None] = 1

    @classmethod
    def filled(cls, data: dict[str, Any], library: Sequence[str] = ()) -> Self:
        if "policies" not in data and not library:
            data = data | {"policies": [{"name": "today", **starters.POLICY}]}
        editor = super().filled(data, library)
        return editor if "vary" in data else editor.completed()

    def completed(self) -> Self:
        """What the form leaves open is filled with a first question."""
        varied = [each for each in self.suggestions if each.kind in self.first_keys][: self.most_first]
        first = {
            "require": first_requirements(self.written_scenario),
            "vary": {each.key: each.values for each in varied},
        }
        editor = without_offered_change(super().completed())
        for key, value in first.items():
            if not ((typed := self.experiment.parts[key]).is_set or typed.has_errors):
                editor = editor.replacing(key, value)
        return editor

    @property
    def question(self) -> list[BoundControl]:
        return [self.experiment.parts[key] for key in ("vary", "require", "objective", "replications")]

    @property
    def suggestions(self) -> list[Suggestion]:
        """Common settings, with ranges around what the form holds."""
        return suggested(self.written_scenario, self.today if self.mode != "matrix" else None)

    def varying(self, key: str) -> Self:
        """This form with one more row under `vary`, and all else as typed."""
        rows, texts = self.experiment.parts["vary"], self.texts.copy()
        chosen = next((each for each in self.suggestions if each.key == key), None)
        if chosen is None or key in rows.parts:
            return self
        append_row(rows, {"key": key, "value": chosen.values}, texts)
        return type(self)(texts)

    def planned(self, experiment: Experiment) -> Plan:
        if not 1 <= len(experiment.vary) <= 2:
            raise spec_error(("vary",), "a sweep takes one setting or two; to search among more, use Tune")
        return engine.plan(experiment)

    def preview(self, checked: Plan) -> dict[str, Any]:
        work = checked.work + WORK_PER_CELL * len(checked.cells)
        return super().preview(checked) | _duration(work, forecast.spare_work(checked))


class TuneEditor(SweepEditor):
    """What it checks and previews is a sample of the cells."""

    template = "builder/tune.html"
    first_keys = (WORKERS, ATTEMPTS, FIRST_WAIT)
    most_first = None

    def __init__(self, texts: Texts) -> None:
        super().__init__(texts)
        self.budget = BUDGET.read("budget", texts)

    @classmethod
    def of_stored(cls, stored: models.Experiment, todays_presets: bool = False) -> Self:
        return super().of_stored(stored, todays_presets).with_texts(budget=str(chosen_budget(stored) or ""))

    def completed(self) -> Self:
        editor = super().completed()
        if (typed := editor.experiment.parts["objective"]).is_set or typed.has_errors:
            return editor
        return editor.replacing("objective", FIRST_OBJECTIVE, offered=FIRST_OBJECTIVE)

    def imported(self, data: Any) -> tuple[Self, str]:
        editor, note = super().imported(data)
        return editor.with_texts(budget=self.budget.text), note  # A file holds none.

    @property
    def roots(self) -> list[BoundControl]:
        return [*super().roots, self.budget]

    @property
    def question(self) -> list[BoundControl]:
        return [*super().question, self.experiment.parts["margin"], self.budget]

    def locate(self, path: KeyPath) -> tuple[BoundControl, KeyPath] | None:
        return (self.budget, ()) if path == ("budget",) else super().locate(path)

    def planned(self, experiment: Experiment) -> Plan:
        text = self.budget.text.strip()
        if text and not WHOLE_NUMBER.fullmatch(text):
            raise spec_error(("budget",), "must be a whole number of runs")
        self._space = Space(experiment, int(text.replace(",", "")) if text else None)
        return self._space.sample

    def submit(self, checked: Plan, user: User, token: str, origin: Origin) -> models.Experiment:
        budget = self._space.budget if self._space.is_capped else None
        return execution.submit(user, self._space.experiment, form_token=token, origin=origin, tune=True, budget=budget)

    def exported(self, checked: Plan) -> tuple[str, Spec]:
        return checked.experiment.name, self._space.experiment

    def preview(self, checked: Plan) -> dict[str, Any]:
        space = self._space
        size = f"to search {counted(space.grid.size, 'configuration')}, and confirm the finalists on fresh runs"
        size += ". Finding the headroom takes some more." * space.has_traffic
        work, spare = space.budget * (checked.work / checked.runs + WORK_PER_CELL), forecast.spare_work_of_search(space)
        return CompareEditor.preview(self, checked) | {
            "plan": None,
            "budget": space.budget,
            "size": size,
            "may_confirm_further": bool(spare),
            **_duration(work, spare),
        }


def chosen_budget(stored: models.Experiment) -> int | None:
    """A tuning's budget, unless it was the automatic one, which follows the size of the grid and caps no finalist."""
    if stored.has_chosen_budget is not None:
        return stored.budget if stored.has_chosen_budget else None
    with suppress(engine.SpecError):
        if stored.is_tuning and stored.budget == Space(stored.definition).budget:
            return None
    return stored.budget


def _duration(work: float, spare_work: float) -> dict[str, str]:
    pace = forecast.seconds_for(1)
    least, most = _about(pace * work), _about(pace * (work + spare_work))
    is_longer = most != least and spare_work > work / 2  # Less is within the forecast's own error.
    return {"takes": least, "takes_at_most": most if is_longer else ""}


def _about(seconds: float) -> str:
    return "a few seconds" if seconds < 5 else f"about {show_time(float(f'{seconds:.1g}'))}"
