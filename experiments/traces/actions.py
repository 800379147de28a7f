"""What a system's page starts, apart from audits and the builder's experiments."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

import engine
from experiments import execution
from experiments.accounts import SignedInRequest
from experiments.builder.catalogue import saved_once
from experiments.builder.starting_points import of_system
from experiments.models import SavedPolicy, SavedScenario, Trace
from experiments.replay.on_demand import run_and_replay
from experiments.sandbox import lifecycle
from experiments.traces.change_form import ChangeForm


def _system(trace_id: UUID) -> Trace:
    return get_object_or_404(Trace.objects.defer("fit"), pk=trace_id)


@require_http_methods(["GET", "HEAD", "POST"])
def change(request: SignedInRequest, trace_id: UUID) -> HttpResponse:
    start = of_system(system := _system(trace_id))
    form = ChangeForm(request.POST if request.method == "POST" else None, start.data)
    if form.is_valid():
        try:
            experiment, token = form.experiment(), request.POST.get("token", "")[:64]
            origin = start.origin_of(experiment.scenario)
            return redirect(execution.submit(request.user, experiment, form_token=token, origin=origin))
        except engine.SpecError as error:
            form.refuse(error)
    return render(request, "traces/change.html", {"trace": system, "form": form})


@require_http_methods(["GET", "HEAD", "POST"])
def replay(request: SignedInRequest, trace_id: UUID) -> HttpResponse:
    start = of_system(system := _system(trace_id))
    return run_and_replay(
        request, system, start.origin, f"system:{trace_id}", lambda: engine.parse(engine.Experiment, start.data)
    )


@require_POST
def sandbox(request: SignedInRequest, trace_id: UUID) -> HttpResponse:
    system = _system(trace_id)
    try:
        return redirect(lifecycle.create(request.user, system.experiment("replay")))
    except engine.SpecError as error:
        messages.error(request, f"It does not fit a sandbox: {error}")
        return redirect(system)


@require_POST
def schedule(request: SignedInRequest, trace_id: UUID) -> HttpResponse:
    """A schedule follows items of the library, so the system's scenario and settings are saved there first."""
    data = of_system(system := _system(trace_id)).data
    today, about = dict(data["policies"][0]), f"As imported: {system.name}."
    scenario = saved_once(SavedScenario, request.user, name=system.name, description=about, spec=data["scenario"])
    policy = saved_once(SavedPolicy, request.user, name=today.pop("name"), description=about, spec=today)
    messages.info(request, "Its scenario and today's policy are now in the library, for the schedule to follow.")
    followed = {"trace_name": system.name, "trace_author": system.author_id or ""} if system.has_jobs else {}
    query = {"name": system.name, "scenario": scenario.pk, "policy": policy.pk} | followed
    return redirect(reverse("schedule-new", query=query))
