"""A replay of something that has not been run yet, such as an audit's finding or a system's recording."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

import engine
from experiments import execution
from experiments.models import Experiment, Status, Trace
from experiments.models.experiment import Origin
from experiments.views.access import Visit, user_of

LEAD_SECONDS = 1


def run_and_replay(
    request: HttpRequest,
    source: Experiment | Trace,
    origin: Origin,
    key: str,
    build: Callable[[], engine.Experiment],
    chosen: Callable[[Experiment], dict[str, Any]] = lambda _: {},
) -> HttpResponse:
    """A POST starts the experiment, once for each user and `key`. A GET waits for it, and then opens its replay.

    That opens just before the first incident, on the run that is `chosen`.
    """
    user, key = user_of(request), f"{key}:{engine.ENGINE_VERSION}:"
    shown = Experiment.objects.light().filter(author=user, idempotency_key__startswith=key).first()
    if request.method == "POST":
        if shown is None or shown.status in (Status.FAILED, Status.CANCELLED):
            try:
                execution.submit(user, build(), idempotency_key=f"{key}{shown.pk if shown else ''}", origin=origin)
            except engine.SpecError as error:
                messages.error(request, f"The replay was not started: {error}")
                return redirect(source)
        return redirect(request.path)
    if shown is None or not (shown.is_active or shown.status == Status.DONE):
        return redirect(shown or source)
    if shown.is_active:
        waiting = Visit(request, shown, shown.get_absolute_url())
        response = waiting.render("waiting.html", "replay", seen=0, workers=execution.worker_state())
        response["Refresh"] = "1"
        return response
    struck = min((each.at for each in shown.definition.scenario.incidents), default=0)
    query = {"cell": 0, **chosen(shown), "t": max(int(struck) - LEAD_SECONDS, 0)}
    return redirect(reverse("replay", args=[shown.pk], query=query))
