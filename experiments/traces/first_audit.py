"""The home page's form: eight figures from a dashboard become a saved system, and its audit."""

import uuid
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db import transaction
from django.urls import reverse

import engine
from engine.presets import NAMES, preset
from engine.units import show_rate
from experiments import execution
from experiments.builder.starting_points import of_system
from experiments.models import Experiment, Trace
from experiments.traces import library
from experiments.traces.importing import import_sources
from experiments.traces.typed_figures import read_figures


def _box(label: str, example: str, help_text: str, required: bool = True) -> forms.CharField:
    widget = forms.TextInput({"placeholder": f"such as {example}", "autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=required, max_length=120, widget=widget)


class FiguresForm(forms.Form):
    """The importer checks the values, so its limits are stated once."""

    system = forms.ChoiceField(
        label="Queue system",
        choices=[("", "Choose one"), *((name, preset(name).title) for name in NAMES)],
        help_text="The one that you run.",
    )
    rate = _box("Arrival rate", "300/min", "New jobs, in your busiest hour.")
    run_p50 = _box("Median run time", "400ms", "Half of the jobs take less.")
    run_p95 = _box("p95 run time", "2s", "Optional. 95% of them take less.", required=False)
    workers = _box("Workers", "4", "Worker processes or pods.")
    concurrency = _box("Concurrency", "8", "Jobs that one worker runs at once.")
    fail_rate = _box("Failure rate", "2%", "Optional. Of all attempts.", required=False)
    name = _box("Name", "Shop", "Optional.", required=False)

    @property
    def terms(self) -> dict[str, dict[str, str]]:
        """By system: its own words for the boxes, and what is assumed of it."""
        systems = {name: preset(name) for name in NAMES}
        return {
            name: {key: f"{each.title}: {term}" for key, term in each.terms.items() if key in self.fields}
            | {"defaults": f"The defaults of {each.title} ({each.version}) are assumed. {each.summary}"}
            for name, each in systems.items()
        }

    @property
    def longer_form(self) -> str:
        """Its address, with what has been typed."""
        return reverse("trace-new", query={"typed": 1} | {key: self.data.get(key, "")[:120] for key in self.fields})

    def audit(self, user: User, token: str) -> Experiment | None:
        """None after putting each problem beside its box. Nothing is saved then."""
        try:
            return self._audit(user, token) if self.is_valid() else None
        except engine.SpecError as error:
            for problem in error.problems:
                is_placed = problem.field in self.fields
                self.add_error(problem.field if is_placed else None, problem.message if is_placed else str(problem))
            return None

    def _audit(self, user: User, token: str) -> Experiment:
        typed: dict[str, Any] = self.cleaned_data
        upload = library.options_from(read_figures(typed))
        assert upload.system
        assert upload.rate
        name = upload.name or f"{preset(upload.system).title} at {show_rate(upload.rate, 'job')}"
        # A second click names the same system, and so finds the same audit.
        pk = uuid.uuid5(uuid.NAMESPACE_OID, repr((user.pk, token, typed)))
        outcome = import_sources([], upload, pk)
        with transaction.atomic():
            system = Trace.objects.get_or_create(pk=pk, defaults={"author": user, "name": name, **outcome.columns})[0]
            start = of_system(system)
            experiment = engine.parse(engine.Experiment, start.data)
            return execution.submit(user, experiment, form_token=str(pk), origin=start.origin, audit=True)
