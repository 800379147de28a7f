"""The replay of a finding. The fault is run as an experiment of its own, under today's settings and the remedy."""

from urllib.parse import urlencode

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

import engine
from engine.auditing.result import Finding
from engine.spec.goals import parse_requirement
from engine.spec.parsing import to_data
from experiments import execution
from experiments.models import Experiment, Status
from experiments.views.access import Visit, user_of
from experiments.views.stored import audit_result, subject_of

LEAD_SECONDS = 1


def replay(visit: Visit, number: int) -> HttpResponse:
    """A POST starts that experiment, once for each user. A GET waits for it, and then opens its replay."""
    audit, user = visit.experiment, user_of(visit.request)
    result = audit_result(audit) if audit.is_audit and audit.status == Status.DONE else None
    if result is None or number >= len(result.findings):
        raise Http404("There is no such finding.")
    finding, key = result.findings[number], f"finding:{audit.pk}:{number}:{engine.ENGINE_VERSION}:"
    earlier = Experiment.objects.light().filter(author=user, idempotency_key__startswith=key)
    shown = earlier.first()
    if visit.request.method == "POST":
        if shown is None or shown.status in (Status.FAILED, Status.CANCELLED):
            try:
                data = to_data(subject_of(audit).example(finding, finding.remedy))
                example = engine.parse(engine.Experiment, data | {"replications": result.cells[0].replications})
                execution.submit(user, example, idempotency_key=f"{key}{shown.pk if shown else ''}")
            except engine.SpecError as error:
                messages.error(visit.request, f"The replay was not started: {error}")
                return redirect(audit)
        return redirect(visit.request.path)
    if shown is None or not (shown.is_active or shown.status == Status.DONE):
        return redirect(shown or audit)
    if shown.is_active:
        waiting = Visit(visit.request, shown, shown.get_absolute_url())
        response = waiting.render("waiting.html", "audit", seen=0, workers=execution.worker_state())
        response["Refresh"] = "1"
        return response
    struck = min((each.at for each in shown.definition.scenario.incidents), default=0)
    query = {"cell": 0, **({"beside": 1} if finding.remedy else {}), "replication": _worst(shown, finding)}
    query["t"] = max(int(struck) - LEAD_SECONDS, 0)
    return redirect(f"{reverse('replay', args=[shown.pk])}?{urlencode(query)}")


def _worst(shown: Experiment, finding: Finding) -> int:
    """Just past its limit, a set-up breaks in only some of the runs."""
    samples = shown.cells.get(index=0).samples
    missed = [parse_requirement(finding.requirement).figure.name] if finding.requirement else []
    first = [finding.breaks] if finding.breaks in ("lost", "duplicates") else []
    columns = [samples[name] for name in (*first, *missed, "lost", "latency_p99") if name in samples]
    return max(range(len(columns[0])), key=lambda run: [column[run] or 0 for column in columns])
