"""Where the trace library meets the builder: a form that starts from a trace, and the control that picks one."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from engine import Problem
from engine.spec.parsing import to_data
from experiments.builder.bound_controls import BoundControl
from experiments.builder.controls import Box
from experiments.models import Trace

MAX_OFFERED = 200


def experiment_from(request: HttpRequest) -> dict[str, Any] | None:
    """For "?replay=ID" or "?fit=ID"."""
    query = request.GET
    if not (way := next((way for way in ("replay", "fit") if way in query), None)):
        return None
    try:
        trace = get_object_or_404(Trace, pk=UUID(str(query[way])))
    except ValueError:
        raise Http404("There is no such trace.") from None
    return to_data(trace.experiment(way))


@dataclass(frozen=True, kw_only=True, eq=False)
class TracePicker(Box):
    template = "trace"

    def word(self, problem: Problem) -> str:
        return (
            "choose an uploaded trace; only the command line reads a path"
            if problem.message == "is required"
            else str(problem)
        )

    def context(self, entry: BoundControl) -> dict[str, Any]:
        newest = Trace.objects.filter(has_jobs=True).only("name", "created_at")[:MAX_OFFERED]
        return {"traces": newest, "is_listed": entry.text in ("", *(str(trace.pk) for trace in newest))}
