"""The replay page, and what its script asks for. None of it is open to a share link, which must start no work."""

from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from typing import Any

from django.core.exceptions import BadRequest
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header
from pydantic_core import to_json

from engine import replay
from engine.metrics import METRICS
from engine.replay import LOG_PAGE, LOG_PART, NEVER, Data
from engine.units import show_metric
from experiments import execution
from experiments.models import Cell
from experiments.replay.answers import Question
from experiments.replay.choosing import Chosen
from experiments.replay.focus import Focus
from experiments.replay.parting_text import never_parted, parted
from experiments.replay.queries import job_query, whole_number
from experiments.replay.questions import ask
from experiments.results.spec_view import file_stem
from experiments.views.access import View, Visit

MAX_DIFFERENCES = 6
_WAITING = {
    "ready": "A worker is simulating this run again.",
    "compiling": "A worker is compiling the simulator, which takes about half a minute.",
    "absent": "This run needs a worker to replay it, and none is alive. It carries on when one starts.",
}


def page(visit: Visit) -> HttpResponse:
    context = {"visit": visit, "experiment": visit.experiment, "tab": "replay", "log_part": LOG_PART}
    chosen = None if visit.experiment.is_outdated else Chosen.of(visit)
    return render(visit.request, "replay/page.html", context | {"chosen": chosen})


class _UnansweredError(Exception):
    def __init__(self, response: HttpResponse) -> None:
        self.response = response


def _answering(view: Callable[[Visit], HttpResponse]) -> View:
    """202 means ask again, and 409 that the run cannot be shown."""

    @wraps(view)
    def answering(visit: Visit) -> HttpResponse:
        if visit.experiment.is_outdated:
            # Even if its figures came out equal, another engine could number the jobs or order the events otherwise.
            problem = f"It was stored by engine {visit.experiment.engine_version}. Run it again to replay it."
            html = render_to_string("replay/parts/outdated.html", {"experiment": visit.experiment}, visit.request)
            return JsonResponse({"problem": problem, "html": html}, status=409)
        try:
            return view(visit)
        except _UnansweredError as unanswered:
            return unanswered.response
        except BadRequest as error:
            return JsonResponse({"problem": str(error)}, status=400)

    return answering


def _cell(visit: Visit, key: str = "cell") -> Cell:
    index = whole_number(visit.request.GET, key, most=visit.grid.size - 1)
    return get_object_or_404(Cell, experiment=visit.experiment, index=index)


def _replication(visit: Visit, cell: Cell) -> int:
    return whole_number(visit.request.GET, "replication", most=cell.replications - 1)


def _ask_all(visit: Visit, cells: list[Cell], kind: str, **arguments: Any) -> list[Any]:
    questions = [Question(cell.index, _replication(visit, cell), kind, arguments) for cell in cells]
    answers = [ask(visit.experiment, cell, question) for cell, question in zip(cells, questions, strict=True)]
    for cell, answered in zip(cells, answers, strict=True):
        if "progress" in answered:
            waiting = answered["progress"] or _WAITING[execution.worker_state()]
            raise _UnansweredError(JsonResponse({"waiting": waiting}, status=202, headers={"Retry-After": "1"}))
        if "data" not in answered:
            raise _UnansweredError(_refusal(visit, cell, answered))
    return [answered["data"] for answered in answers]


def _ask(visit: Visit, kind: str, **arguments: Any) -> Any:
    return _ask_all(visit, [_cell(visit)], kind, **arguments)[0]


def _refusal(visit: Visit, cell: Cell, answered: Data) -> HttpResponse:
    differences = [
        (metric.label, show_metric(metric, each["stored"]), show_metric(metric, each["now"]))
        for each in answered.get("differences", [])
        for metric in [METRICS[each["metric"]]]
    ]
    # Those that show at this precision come first.
    differences.sort(key=lambda row: row[1] == row[2])
    context: dict[str, Any] = {"experiment": visit.experiment, "cell": cell}
    context |= {"problem": answered.get("problem"), "differences": differences[:MAX_DIFFERENCES]}
    # Only a run that was stopped at a limit has no count of its jobs.
    jobs: Data = next((each for each in answered.get("differences", []) if each["metric"] == "jobs"), {})
    if None in jobs.values():
        context["limit"] = "raised" if jobs["stored"] is None else "lowered"
    html = render_to_string("replay/parts/refusal.html", context, visit.request)
    return JsonResponse(answered | {"html": html}, status=409)


def _json(data: Data) -> HttpResponse:
    return HttpResponse(to_json(data), content_type="application/json")


@_answering
def outline(visit: Visit) -> HttpResponse:
    return _json(_ask(visit, "outline"))


@_answering
def parting(visit: Visit) -> HttpResponse:
    """Where two runs part, with their outlines: one pass over each run gives both."""
    cells = [_cell(visit), _cell(visit, "beside")]
    first, second = (cell.load() for cell in cells)
    focus = Focus.of(visit.grid.experiment.objective, first, second, visit.request.GET.get("type", ""))
    outlines = _ask_all(visit, cells, "outline", course_of=focus.job_type)
    is_rough = False

    def look_closer(from_us: int, to_us: int) -> list[Data] | None:
        nonlocal is_rough
        try:
            return _ask_all(visit, cells, "course", from_us=from_us, to_us=to_us, job_type=focus.job_type)
        except _UnansweredError:
            # The page opens without waiting for a worker again, and then asks for the exact moment.
            if visit.request.GET.get("exact"):
                raise
            is_rough = True
            return None

    time_us: int | None
    if found := replay.parting(outlines, look_closer, focus.objective, focus.missed):
        time_us, text = found.time_us, parted(found, [cell.name for cell in cells], focus.job_type)
    else:
        mine, theirs = (
            {name: each[_replication(visit, cell)] for name, each in cell.samples.items()} for cell in cells
        )
        time_us = None if mine == theirs else replay.pile_up(outlines)
        text = never_parted(mine == theirs, time_us is not None, focus.job_type)
    drawn = [replay.without_course(each, draws_course=bool(focus.job_type)) for each in outlines]
    return _json({"time_us": time_us, "is_rough": is_rough, "text": text, "type": focus.job_type, "outlines": drawn})


@_answering
def window(visit: Visit) -> HttpResponse:
    query = visit.request.GET
    # A browser's numbers round the end of time upwards.
    at_us, until_us = (min(whole_number(query, key, most=2 * NEVER), NEVER) for key in ("at", "until"))
    return _json(_ask(visit, "window", at_us=at_us, until_us=max(until_us, at_us), page=whole_number(query, "page")))


@_answering
def jobs(visit: Visit) -> HttpResponse:
    table = _ask(visit, "jobs", **asdict(job_query(visit.request.GET)))
    return render(visit.request, "replay/parts/job_table.html", {"table": table})


@_answering
def story(visit: Visit) -> HttpResponse:
    job, cells = whole_number(visit.request.GET, "job"), [_cell(visit)]
    stories = _ask_all(visit, cells, "story", job=job)
    # Cells with different workloads number different jobs alike.
    other = _cell(visit, "beside") if visit.request.GET.get("beside") else None
    is_same_job = other is not None and other.load().workload == cells[0].load().workload
    if other is not None and is_same_job:
        cells.append(other)
        if stories[0] and "identity" in stories[0]:
            stories += _ask_all(visit, [other], "same_story", identity=stories[0]["identity"])
        else:
            stories += _ask_all(visit, [other], "story", job=job)
    context = {"job": job, "told": list(zip(cells, stories, strict=True)), "unlike": None if is_same_job else other}
    workflows = [each["whole_workflow"] for each in stories if each]
    for name, shown in ("scale_us", stories), ("workflow_scale_us", workflows):
        context[name] = max((each["span_us"] for each in shown if each), default=1)
    return render(visit.request, "replay/parts/stories.html", context)


@_answering
def log(visit: Visit) -> HttpResponse:
    query = visit.request.GET
    shown = _ask(visit, "log", first=whole_number(query, "first"), from_us=whole_number(query, "from"))
    context = {"log": shown, "earlier": max(shown["first"] - LOG_PAGE, 0), "later": shown["first"] + LOG_PAGE}
    return render(visit.request, "replay/parts/log.html", context)


@_answering
def log_csv(visit: Visit) -> HttpResponse:
    cell, part = _cell(visit), whole_number(visit.request.GET, "part", most=10**9)
    text = _ask(visit, "csv", part=part)
    if part and text.count("\n") == 1:
        raise Http404
    name = (
        f"{file_stem(visit.experiment.name)}-cell-{cell.index}-replication-{_replication(visit, cell)}-log-{part}.csv"
    )
    disposition = content_disposition_header(as_attachment=True, filename=name)
    return HttpResponse(text, content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition})
