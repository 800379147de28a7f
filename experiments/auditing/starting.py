"""The Audit button, and its optional form. The address says what to audit, as it does for the builder."""

from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

import engine
from engine.export.candidates import today_in
from engine.planning.cells import expand
from engine.spec.audit import Survive
from engine.spec.errors import spec_error
from engine.spec.goals import parse_requirement
from engine.spec.parsing import to_data
from experiments import execution
from experiments.builder.catalogue import find_policy, policy_groups
from experiments.builder.notation import write_number, write_time
from experiments.builder.starting_points import StartingPoint, starting_point
from experiments.models import Experiment
from experiments.views.access import user_of
from experiments.views.stored import grid_of, verdicts_of

Data = dict[str, Any]
DEFAULTS = "the default policy"
WAIT = "wait_p95 <"
_TIMES = {"outage": "10m", "hang": "5m", "long_job": "1h"}
_EXAMPLES = {"burst": "10000", "noisy_key": "10000", **_TIMES}


class AuditForm(forms.Form):
    """The engine checks the values, so its limits are stated once."""

    policy = forms.ChoiceField(
        required=False,
        choices=lambda: {"": DEFAULTS.capitalize(), **policy_groups()},
        help_text="A scenario has no settings of its own. Choose those that you run.",
    )
    require = forms.CharField(
        label="Requirements",
        required=False,
        max_length=4000,
        widget=forms.Textarea({"rows": 2, "placeholder": "such as wait_p95 < 60s"}),
        help_text="One on each line. Lost jobs, duplicate runs and a backlog that does not clear count without any.",
    )

    def __init__(self, posted: Any, source: Data, asks_policy: bool) -> None:
        sizes = (source.get("audit") or {}).get("survive", {}).items()
        stated = {name: (write_time if name in _TIMES else write_number)(size) for name, size in sizes if size}
        super().__init__(posted, initial={"require": "\n".join(source.get("require", ())), **stated})
        if not asks_policy:
            del self.fields["policy"]
        for name, field in Survive.model_fields.items():
            box = forms.TextInput({"placeholder": f"such as {_EXAMPLES.get(name, 2)}"})
            self.fields[name] = forms.CharField(
                label=field.title, help_text=field.description or "", required=False, max_length=40, widget=box
            )

    @property
    def sizes(self) -> list[forms.BoundField]:
        return [self[name] for name in Survive.model_fields]

    def applied_to(self, source: Data) -> Data:
        """Raises SpecError."""
        typed, settings = self.cleaned_data, source.get("audit") or {}
        data = source | {"require": [line.strip() for line in typed["require"].splitlines() if line.strip()]}
        if reference := typed.get("policy"):
            if (found := find_policy(reference)) is None:
                raise spec_error((), "that policy has been deleted")
            data["policies"] = [to_data(found.policy)]
        # One that asked only about capacity had no faults to try.
        kept = {key: value for key, value in settings.items() if value}
        return data | {"audit": kept | {"survive": {name: typed[name] for name in Survive.model_fields if typed[name]}}}


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
    if (point := starting_point(request.GET.dict())) is None:
        raise Http404("An audit starts from a system, a scenario or a result.")
    source, posted = _source(request, point), request.POST
    is_typed = request.method == "POST" and "require" in posted
    form = AuditForm(
        posted if is_typed else None, source, asks_policy="policies" not in point.data and not point.stored
    )
    context = {"name": source.get("name", ""), "form": form}
    asks_capacity = "capacity" in posted or bool(posted.get("traffic"))  # Enter presses the form's first button.
    if request.method == "POST" and (form.is_valid() or not is_typed):
        try:
            data = form.applied_to(source) if is_typed else source
            if asks_capacity:
                data = _of_capacity(data, posted.get("traffic", ""), posted.get("wait", "").strip())
            experiment, token = engine.parse(engine.Experiment, data), posted.get("token", "")[:64]
            return redirect(
                execution.submit(user_of(request), experiment, form_token=token, origin=point.origin, audit=True)
            )
        except engine.SpecError as error:
            for problem in error.problems:
                match problem.path:
                    case ("audit", "survive", "load") | ("wait",) if asks_capacity:
                        context["traffic_error"] = problem.message
                    case ("audit", "survive", str(name)) | ("require" as name, *_) if is_typed and name in form.fields:
                        form.add_error(name, problem.message)
                    case _:
                        context["refusal"] = f"It cannot be audited: {error}"
    context["builder_url"] = f"{reverse('compare')}?{point.reference}"
    return render(request, "audit/form.html", context)


def _of_capacity(data: Data, load: str, wait: str) -> Data:
    """`wait` is the time within which 95% of jobs are to start, in place of any that was asked before."""
    required = data.get("require", [])
    if wait:
        try:
            parse_requirement(bound := f"{WAIT} {wait}")
        except ValueError:
            raise spec_error(("wait",), f"the wait must be a time, such as 30s or 5m, not {wait[:40]!r}") from None
        required = [*(each for each in required if not each.startswith(WAIT)), bound]
    return data | {"require": required, "audit": (data.get("audit") or {}) | {"faults": [], "survive": {"load": load}}}


def _source(request: HttpRequest, start: StartingPoint) -> Data:
    if start.stored:
        return _of_experiment(start.stored, request.GET.get("cell", "").replace("\0", ""))
    return {"policies": [{"name": DEFAULTS}]} | start.data


def _of_experiment(stored: Experiment, name: str) -> Data:
    """The cell of that name. With none: what its `audit` table names, or today, or the leader, or the first."""
    experiment = stored.definition_to_rerun
    if stored.is_audit:
        return to_data(experiment) | {"name": stored.name}
    settings = to_data(experiment.audit) if experiment.audit else {}
    if not (name or settings.get("policy")) and today_in(experiment.policies) is None:
        verdicts = verdicts_of(stored)[0]
        name = (verdicts[0]["leader"] or "") if len(verdicts) == 1 else ""
    if name:
        index = get_object_or_404(stored.cells.only("experiment", "index"), name=name).index
        setup = expand(grid_of(stored).alone(index))[0].setup
        policy = setup.policy.model_copy(update={"name": name[:120]})
        experiment = experiment.model_copy(
            update={"scenario": setup.resolved.scenario, "policies": (policy,), "vary": {}}
        )
        settings.pop("policy", None)
    # Its replications were chosen for another question.
    data = {key: value for key, value in to_data(experiment).items() if key not in ("replications", "audit")}
    return data | {"name": stored.name} | ({"audit": settings} if settings else {})
