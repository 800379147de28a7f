"""The compare builder's form: a whole experiment, whose policies are ticked or edited one by one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from django.contrib.auth.models import User
from django.utils.text import capfirst

import engine
from engine import Experiment, Plan, Problem, SpecError
from engine.explain.advice import MAX_CELLS_EXAMINED, advise
from engine.explain.describe import describe_policy
from engine.planning.cells import is_today
from engine.spec.errors import KeyPath, spec_error
from engine.spec.matrix import BACKOFFS, matrix_policies
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.spec.values import Spec
from experiments import execution, models
from experiments.builder import previews, starters
from experiments.builder.bound_controls import UNSET, BoundControl
from experiments.builder.catalogue import ListedPolicy, all_policies, find_policy, scenario_facts, unused_name
from experiments.builder.controls import Box, Texts
from experiments.builder.editor import Editor
from experiments.builder.layout import option_label
from experiments.builder.matrix import ORDERS, SHARED, as_matrix, shared_from
from experiments.builder.presets import presets_in
from experiments.builder.retry_preview import of_retries
from experiments.builder.schema import table_for
from experiments.builder.starting_points import StartingPoint, referred_to
from experiments.builder.suggestions import suggestions
from experiments.builder.summaries import describe_shared
from experiments.execution import forecast
from experiments.models.experiment import Origin

MODES = {"matrix": "Ordering × backoff", "library": "From the library", "rows": "One by one"}
PAGES = {
    "compare": ("Compare", "Which of these policies is best?"),
    "sweep": ("Sweep", "How far can one setting go?"),
    "tune": ("Tune", "Which settings are cheapest?"),
}
EXPERIMENT = table_for(Experiment)


class CompareEditor(Editor[Plan]):
    template = "builder/compare.html"
    modes = MODES
    pages = PAGES
    previews_calmest = False
    varies_settings = False

    def __init__(self, texts: Texts) -> None:
        super().__init__(texts)
        self.mode = texts["mode"] if texts.get("mode") in MODES else "rows"
        self.experiment = EXPERIMENT.read("experiment", texts)
        self.shared = SHARED.read("shared", texts)
        self.rows = self.experiment.parts["policies"]
        self.rows.shown = self.mode == "rows"
        # Stands for the tick boxes, to hold their errors.
        self.ticks = BoundControl(Box(kind="name", label="Policies"), "ticks")

    @classmethod
    def filled(cls, data: dict[str, Any], library: Sequence[str] = ()) -> Self:
        """The form of a valid experiment. One that lists no policies gets a matrix, or those from the `library`."""
        texts, shared = Texts({"library": [*library]}), starters.POLICY
        is_real = "evidence" in data["scenario"]  # A real system has settings, and nine made-up ones say little of it.
        texts["mode"] = "rows" if "policies" in data else "library" if library or is_real else "matrix"
        if texts["mode"] == "matrix":
            texts.update(Texts({"orders": [*starters.ORDERS], "backoffs": [*starters.BACKOFFS]}))
        if is_real and (today := next((p for p in data.get("policies", ()) if is_today(p.get("name", ""))), None)):
            shared = shared_from(today)
        if matrix := as_matrix(data.get("policies", [])):
            shared, orders, backoffs = matrix
            texts.setlist("orders", orders)
            texts.setlist("backoffs", backoffs)
            texts["mode"], data = "matrix", {key: value for key, value in data.items() if key != "policies"}
        SHARED.write(shared, "shared", texts)
        EXPERIMENT.write(data, "experiment", texts)
        return cls(texts)

    @cached_property
    def row_policies(self) -> list[Policy]:
        """Of the rows that are right."""
        policies = []
        for row in self.rows.children:
            with suppress(SpecError):
                policies.append(engine.parse(Policy, row.value))
        return policies

    @cached_property
    def today(self) -> Policy | None:
        """The present settings of a real system."""
        is_real = self.written_scenario.evidence is not None
        return next((each for each in self.row_policies if is_real and is_today(each.name)), None)

    def with_texts(self, **plain: str) -> Self:
        return self._of_texts(self.texts.copy(), plain)

    def _of_texts(self, texts: Texts, plain: dict[str, str]) -> Self:
        for name, text in plain.items():
            texts[name] = text
        return type(self)(texts)

    @cached_property
    def start(self) -> StartingPoint | None:
        return referred_to(self.texts.get("start") or "")

    @cached_property
    def written_scenario(self) -> Scenario:
        """The default one while the form's has errors."""
        try:
            return engine.parse(Scenario, self.experiment.parts["scenario"].value)
        except SpecError:
            return Scenario()

    @property
    def _baseline(self) -> list[Policy]:
        """What ticked policies are compared with."""
        return [self.today] if self.today else []

    @cached_property
    def is_edited(self) -> bool:
        """Whether another starting point would replace anything that is the user's own."""
        if self.start is None or self.experiment.parts["scenario"].has_errors:
            return True
        first = self.start.data.get("policies", [{}])[0]
        is_today_edited = self.today and self.today.model_dump() != engine.parse(Policy, first).model_dump()
        return bool(is_today_edited) or not self.start.has(self.written_scenario)

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return cls.filled({"policies": [{}]} | to_data(experiment))

    @classmethod
    def of_stored(cls, stored: models.Experiment, todays_presets: bool = False) -> Self:
        """Under the name that it has now."""
        data = to_data(stored.definition_to_rerun)
        for policy in data.get("policies", ()) if todays_presets else ():
            policy.pop("preset_copies", None)
        renamed = {} if stored.name == stored.definition.name else {"name": stored.name}
        return cls.filled({"policies": [{}]} | data | renamed).with_texts(start=f"from={stored.pk}")

    def completed(self) -> Self:
        """This form, which was typed on another of the three pages, with what this page also needs."""
        return self.replacing("objective", UNSET, offered="") if self.offered_objective else self

    @property
    def offered_objective(self) -> str:
        """The objective, if Tune filled it in and the user has left it so. It is no choice for the other pages."""
        offered = self.texts.get("offered") or ""
        return offered if offered == self.experiment.parts["objective"].value else ""

    def replacing(self, key: str, value: Any, **plain: str) -> Self:
        """This form with one key of the experiment written anew, and all else as typed."""
        name = f"experiment.{key}"
        own = (f"{name}.", f"{name}:")
        texts = Texts({each: [*typed] for each, typed in self.texts.lists() if not f"{each}.".startswith(own)})
        EXPERIMENT.controls[key].write(value, name, texts)
        return self._of_texts(texts, plain)

    @property
    def roots(self) -> list[BoundControl]:
        return [self.experiment, self.ticks, *([self.shared] if self.mode == "matrix" else [])]

    @cached_property
    def ticked_policies(self) -> list[Policy]:
        """Raises SpecError."""
        if self.mode == "library":
            return self._from_library()
        orders = [order for order in ORDERS if order in self.texts.getlist("orders")]
        backoffs = [backoff for backoff in BACKOFFS if backoff in self.texts.getlist("backoffs")]
        if not (orders and backoffs):
            raise spec_error(("policies",), "tick at least one ordering and one backoff")
        try:
            return [*self._baseline, *matrix_policies(engine.parse(Policy, self.shared.value), orders, backoffs)]
        except SpecError as error:
            raise SpecError(Problem(("policies", 0, *each.path), each.message) for each in error.problems) from None

    def _from_library(self) -> list[Policy]:
        policies: dict[str, Policy] = {}
        for reference in dict.fromkeys(self.texts.getlist("library")):
            if (found := find_policy(reference)) is None:
                raise spec_error(("policies",), "a ticked policy has been deleted from the library; check the ticks")
            name = unused_name(found.policy.name, [*policies, *(each.name for each in self._baseline)])
            policies[name] = found.policy.model_copy(update={"name": name})
        if not policies:
            raise spec_error(("policies",), "tick at least one policy")
        return [*self._baseline, *policies.values()]

    def _check(self) -> Plan:
        data = self.experiment.value
        if self.mode != "rows":
            try:
                data = data | {"policies": self.ticked_policies}
            except SpecError as error:
                self.refuse(error.problems)
                engine.parse(Experiment, data | {"policies": [{}]})
                raise
        return self.planned(engine.parse(Experiment, data))

    def planned(self, experiment: Experiment) -> Plan:
        return engine.plan(experiment)

    def submit(self, checked: Plan, user: User, token: str, origin: Origin) -> models.Experiment:
        return execution.submit(user, checked.experiment, form_token=token, origin=origin)

    def locate(self, path: KeyPath) -> tuple[BoundControl, KeyPath] | None:
        if len(path) == 2 and path[0] == "vary" and (box := self._unknown_keys.get(path[1])):
            return box, ()
        if path[:1] != ("policies",) or self.mode == "rows":
            return self.experiment.find(path) if path else None
        if len(path) == 1:
            return self.ticks, ()
        if self.mode == "matrix":
            return self.shared.find(path[2:])
        return self.ticks, (self.ticked_policies[int(path[1])].name, *path[2:])

    @cached_property
    def _unknown_keys(self) -> dict[Any, BoundControl]:
        """The boxes of `vary` that name nothing in the form. A problem with such a row is not one with its values."""
        known = [f"{key}." for key in suggestions([*self.entries(), self.shared])["keys"]]
        boxes = (row.parts["key"] for row in self.experiment.parts["vary"].children)
        return {box.value: box for box in boxes if not any(key.startswith(f"{box.value}.") for key in known)}

    def preview(self, checked: Plan) -> dict[str, Any]:
        policies = checked.experiment.policies
        rows = self.rows.children if self.mode == "rows" else []
        advice = [*map(self.remark, advise(checked))]
        if self.mode == "matrix":
            # Its policies share each setting, so a clash is told once.
            advice = list({remark.input_name: remark for remark in reversed(advice)}.values())[::-1]
        return {
            "plan": checked,
            "most_runs": most if (most := forecast.most_runs(checked)) > checked.runs else None,
            "objective": checked.objective.label,
            "is_objective_chosen": "objective" in checked.experiment.model_fields_set,
            "advice": advice,
            "sentences": {row.name: describe_policy(policy) for row, policy in zip(rows, policies, strict=False)}
            | self._summaries(checked),
            **presets_in(cell.setup.policy for cell in checked.cells[:: 1 + len(checked.cells) // MAX_CELLS_EXAMINED]),
            **previews.of_load(checked, self.previews_calmest),
            **of_retries(policies, {each.name: each.queue for each in checked.experiment.scenario.job_types}),
        }

    def _summaries(self, checked: Plan) -> dict[str, str]:
        """Of the parts of the form that are folded."""
        experiment, scenario = checked.experiment, self.written_scenario
        name = self.start.origin_of(scenario).scenario_name if self.start else ""
        facts = "; ".join(scenario_facts(scenario, scenario.trace))
        judged = [checked.objective.label, *experiment.require, *(f"varying {key}" for key in experiment.vary)]
        return {
            "step-scenario": capfirst(f"{name}: {facts}." if name else f"{facts}."),
            "step-verdict": f"“{experiment.name}”" + f", judged by {'; '.join(judged)}" * (not self.question) + ".",
            "shared": describe_shared(experiment.policies[-1]) if self.mode == "matrix" else "",
        }

    def exported(self, checked: Plan) -> tuple[str, Spec]:
        return checked.experiment.name, checked.experiment

    def imported(self, data: Any) -> tuple[Self, str]:
        return self.of(engine.parse(Experiment, data)), ""

    @cached_property
    def library(self) -> list[tuple[ListedPolicy, bool]]:
        return [(each, each.reference in self.texts.getlist("library")) for each in all_policies()]

    @property
    def judging(self) -> list[BoundControl]:
        """The last step's entries: every key that has no place of its own, so that no page drops what is typed."""
        placed = [self.experiment.parts["scenario"], self.rows, *self.question]
        margin = self.experiment.parts["margin"]  # It is of use only in a tuning.
        return [e for e in self.experiment.children if e not in placed and (e is not margin or e.text)]

    @property
    def question(self) -> list[BoundControl]:
        """The entries that the page puts first."""
        return []

    @property
    def is_judging_wrong(self) -> bool:
        return any(entry.has_errors for entry in self.judging)

    @property
    def axes(self) -> list[tuple[str, str, list[tuple[str, str, bool]]]]:
        """The matrix's two sets of tick boxes."""
        orders, backoffs = self.texts.getlist("orders"), self.texts.getlist("backoffs")
        return [
            ("orders", "Orderings", [(key, option_label("order", key), key in orders) for key in ORDERS]),
            (
                "backoffs",
                "Backoffs",
                [(key, each.label.capitalize(), key in backoffs) for key, each in BACKOFFS.items()],
            ),
        ]
