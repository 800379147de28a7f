"""Where the trace library meets the builder: a form that starts from a trace, and the control that picks one."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from engine import Experiment, Problem, parse
from engine.spec.parsing import to_data
from experiments.builder.bound_controls import BoundControl
from experiments.builder.controls import Box
from experiments.models import Trace

MAX_OFFERED = 200


def experiment_from(request: HttpRequest) -> dict[str, Any] | None:
    """A name, a description and a scenario, for "?replay=ID" or "?fit=ID"."""
    query = request.GET
    if not (way := next((way for way in ("replay", "fit") if way in query), None)):
        return None
    from engine.fitting.scenario_fit import Fit, starting_point

    try:
        trace = get_object_or_404(Trace, pk=UUID(str(query[way])))
    except ValueError:
        raise Http404("There is no such trace.") from None
    fit = Fit.model_validate(trace.fit)
    data = starting_point(fit, {"id": str(trace.pk)}, replay=way == "replay")
    if "trace" in data["scenario"]:
        data["scenario"]["job_types"] = _named_types(fit.scenario["job_types"], trace.report.job_types)
    # The note on workers asks for an edit. In the description it would stand beside the verdict ever after.
    messages.info(request, fit.notes[0])
    source = f"{'Fitted to' if way == 'fit' else 'Replays'} the trace “{trace.name}”."
    data["description"] = data["description"].replace(fit.notes[0], source)
    name = f"{trace.name[:108]}, {'fitted' if way == 'fit' else 'replayed'}"
    return to_data(parse(Experiment, data | {"name": name}))


def _named_types(fitted: list[dict[str, Any]], recorded: int) -> list[dict[str, str]]:
    """A row for each of the trace's job types, to give it a queue or a dependency. A fit's last may stand for many."""
    return [{"name": each["name"]} for each in (fitted if len(fitted) == recorded else fitted[:-1] or fitted)]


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
        newest = Trace.objects.only("name", "created_at")[:MAX_OFFERED]
        return {"traces": newest, "is_listed": entry.text in ("", *(str(trace.pk) for trace in newest))}
