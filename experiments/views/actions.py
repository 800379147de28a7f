"""What a signed-in user can do to an experiment."""

import math
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect

import engine
from engine.planning.replications import USUAL_REPLICATIONS
from engine.spec.parsing import to_data
from engine.spec.scenario import Scenario
from experiments import execution
from experiments.builder.search_editors import chosen_budget
from experiments.common.optimistic_lock import OptimisticLock
from experiments.models import Experiment, ShareLink
from experiments.views.access import Visit, user_of
from experiments.views.stored import replication_range

MORE_REPLICATIONS = 4  # Four times as many halve the intervals.


class RerunForm(forms.Form):
    """The engine checks the values, so its limits are stated once."""

    replications = forms.IntegerField(
        required=False, label="Runs", help_text="Of each configuration. Leave it empty to keep the file's number."
    )
    seed = forms.IntegerField(required=False, help_text=Scenario.model_fields["seed"].description or "")
    cell = forms.IntegerField(required=False, min_value=0, widget=forms.HiddenInput)
    automatic = forms.BooleanField(required=False, widget=forms.HiddenInput)
    require = forms.CharField(required=False, widget=forms.HiddenInput)
    token = forms.CharField(required=False, max_length=100, widget=forms.HiddenInput)


class NotesForm(forms.ModelForm[Experiment]):
    class Meta:
        model = Experiment
        fields = Experiment.EDITABLE
        widgets = {"notes": forms.Textarea({"rows": 8, "placeholder": "Why you ran it, and what you decided."})}


def rerun(visit: Visit) -> HttpResponse:
    """Runs a copy: the same, with other replications, another seed or more requirements, or of one cell alone."""
    definition = visit.experiment.definition_to_rerun
    had = _most_replications(visit.experiment)
    initial = {"replications": had * MORE_REPLICATIONS, "seed": definition.scenario.seed}
    form = RerunForm(visit.request.POST if visit.request.method == "POST" else None, initial=initial)
    if "scenario.seed" in definition.vary:
        del form.fields["seed"]
    if form.is_valid():
        try:
            copy = _copy(visit, definition, form.cleaned_data)
            token, is_whole = form.cleaned_data["token"], form.cleaned_data["cell"] is None
            tune, audit = visit.experiment.is_tuning and is_whole, visit.experiment.is_audit and is_whole
            budget = chosen_budget(visit.experiment) if tune else None
            if budget and copy.replications:
                # A budget counts runs, so a chosen one grows with the replications.
                budget = max(budget, math.ceil(budget * copy.replications / had))
            user = user_of(visit.request)
            how: dict[str, Any] = {"tune": tune, "budget": budget, "audit": audit, "origin": visit.experiment.origin}
            return redirect(execution.submit(user, copy, form_token=token, **how))
        except engine.SpecError as error:
            for problem in error.problems:
                field = {"replications": "replications", "scenario.seed": "seed"}.get(problem.field)
                form.add_error(field, (problem.message if field else f"{problem.field} {problem.message}").strip())
    return visit.render("rerun.html", form=form, had=had, is_stated=bool(definition.replications))


def _most_replications(stored: Experiment) -> int:
    """Of any cell, as the `replications` key counts them: a tuning's finalists get more than that."""
    found = None if stored.is_search else replication_range(stored)
    return found[1] if found else stored.first_replications or stored.definition.replications or USUAL_REPLICATIONS


def _copy(visit: Visit, definition: engine.Experiment, changes: dict[str, Any]) -> engine.Experiment:
    if (index := changes["cell"]) is not None:
        if index >= visit.grid.size:
            raise Http404
        had = visit.experiment.cells.filter(index=index).values_list("replications", flat=True).first()
        name = f"{visit.experiment.name[:100]}: one configuration"
        definition = visit.grid.alone(index, had).model_copy(update={"name": name})
    data = to_data(definition)
    if changes["automatic"]:
        data.pop("replications", None)
    elif changes["replications"] is not None:
        data["replications"] = changes["replications"]
    if changes["require"]:
        data["require"] = list(dict.fromkeys([*definition.require, *changes["require"].splitlines()]))
    if changes.get("seed") is not None:
        data["scenario"]["seed"] = changes["seed"]
    return engine.parse(engine.Experiment, data)


def notes(visit: Visit) -> HttpResponse:
    request = visit.request
    visit.experiment.check_can_change(request.user)
    # A form writes to its instance even when it is invalid, and the page's heading must keep the stored name.
    instance = get_object_or_404(Experiment.objects.light(), pk=visit.experiment.pk)
    lock = OptimisticLock(request, instance, Experiment.EDITABLE)
    form = NotesForm(request.POST if request.method == "POST" else None, instance=instance)
    if form.is_valid() and lock.allows_saving():
        return redirect(form.save())
    response = visit.render("notes.html", form=form, lock=lock)
    response.status_code = lock.status
    return response


def cancel(visit: Visit) -> HttpResponse:
    if not execution.cancel(visit.experiment, visit.request.user):
        messages.info(visit.request, "It had already ended.")
    return redirect(visit.experiment)


def delete(visit: Visit) -> HttpResponse:
    visit.experiment.check_can_delete(visit.request.user)
    Experiment.objects.filter(pk=visit.experiment.pk).only("pk").delete()
    messages.success(visit.request, f"Deleted “{visit.experiment.name}”.")
    return redirect("history")


def sharing(visit: Visit) -> HttpResponse:
    request, experiment = visit.request, visit.experiment
    if request.method == "POST":
        experiment.check_can_change(request.user)
        ShareLink.objects.create(experiment=experiment, author=user_of(request))
        return redirect("experiment-sharing", experiment.pk)
    # A link lets outsiders in, so only those who may make one see it.
    links = experiment.share_links.select_related("author") if visit.can_change else ShareLink.objects.none()
    return visit.render(
        "sharing.html",
        tab="sharing",
        links=[(link, request.build_absolute_uri(link.get_absolute_url())) for link in links],
        is_local=request.get_host().rsplit(":", 1)[0] in ("127.0.0.1", "localhost", "[::1]"),
    )


def revoke(visit: Visit, link: int) -> HttpResponse:
    visit.experiment.check_can_change(visit.request.user)
    get_object_or_404(visit.experiment.share_links, pk=link).delete()
    messages.success(visit.request, "The link no longer works.")
    return redirect("experiment-sharing", visit.experiment.pk)
