from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Field, Header, Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate
from ninja.responses import Status as Reply
from pydantic import AfterValidator
from pydantic_core import to_json

import engine
from engine.auditing import AuditResult
from engine.results.spreadsheet import result_csv
from engine.spec.values import Name, Spec, storable
from engine.tuning import TuningResult
from experiments import execution
from experiments.accounts import SignedInRequest
from experiments.api.common import AuthoredOut, BadInput, Pages, Refusal, parse_body, takes
from experiments.models import Event, Experiment, Status
from experiments.views.stored import result_markdown

router = Router(tags=["Experiments"])

LONGEST_NOTES = Experiment._meta.get_field("notes").max_length

EXAMPLE: dict[str, Any] = {
    "name": "Oldest or newest first?",
    "scenario": {"jobs": 10_000, "job_types": [{"rate": 3, "duration": 1}], "pools": [{"workers": 4}]},
    "policies": [{"name": "fifo", "order": "fifo"}, {"name": "lifo", "order": "lifo"}],
}


class ExperimentOut(AuthoredOut):
    id: UUID
    url: str = Field(description="Its page.")
    name: str
    notes: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    headline: str = Field(description="Once done, the verdict in a few words.")
    failure: str = Field(description="If it failed, why.")
    engine_version: str
    is_tuning: bool
    is_audit: bool
    cell_count: int
    run_count: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @staticmethod
    def resolve_url(experiment: Experiment, context: dict[str, HttpRequest]) -> str:
        return context["request"].build_absolute_uri(experiment.get_absolute_url())


class ExperimentWithResult(ExperimentOut):
    result: AuditResult | TuningResult | engine.Result | None = Field(description="Null until it is done.")


class EventOut(Schema):
    at: datetime
    kind: Event.Kind
    message: str
    piece: int | None
    worker: str


class ExperimentChanges(Spec, frozen=True):
    """Keys left out stay as they are."""

    name: Name = "Untitled experiment"
    notes: Annotated[str, Field(max_length=LONGEST_NOTES), AfterValidator(storable)] = ""


def find(experiment_id: UUID) -> Experiment:
    return get_object_or_404(Experiment.objects.light().select_related("author"), pk=experiment_id)


def _json(text: str | bytes) -> HttpResponse:
    return HttpResponse(text, content_type="application/json")


def _gives(content_type: str) -> dict[str, Any]:
    return {"responses": {200: {"content": {content_type: {}}}}}


@router.post(
    "", response={202: ExperimentOut, 409: Refusal, 422: BadInput}, openapi_extra=takes(engine.Experiment, EXAMPLE)
)
def submit(
    request: SignedInRequest,
    response: HttpResponse,
    key: Annotated[str, Header(alias="Idempotency-Key", max_length=200, pattern="^[ -~]*$")] = "",
    tune: Annotated[bool, Query(description="Search `vary` for the best cell, and do not run it whole.")] = False,
    budget: Annotated[int | None, Query(description="With `tune`: the most runs for the search.")] = None,
    audit: Annotated[bool, Query(description="Audit one set-up of it, as its `audit` table says.")] = False,
) -> Reply[Experiment]:
    """Queue an experiment. Sending an `Idempotency-Key` again gives the same experiment, or 409 if the body differs."""
    try:
        spec = parse_body(request, engine.Experiment)
        experiment = execution.submit(
            request.user, spec, idempotency_key=key and f"api:{key}", tune=tune, budget=budget, audit=audit
        )
    except execution.KeyReusedError:
        raise HttpError(409, "This Idempotency-Key was first sent with a different experiment.") from None
    response["Location"] = f"{request.path}/{experiment.pk}"
    return Reply(202, experiment)


@router.get("", response=list[ExperimentOut])
@paginate(Pages)
def list_experiments(request: HttpRequest, status: Status | None = None) -> QuerySet[Experiment]:
    """Everyone's experiments, newest first."""
    experiments = Experiment.objects.light().select_related("author").order_by("-created_at", "pk")
    return experiments.filter(status=status) if status else experiments


@router.get("/{uuid:experiment_id}", response=ExperimentWithResult)
def get_experiment(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    experiment = find(experiment_id)
    summary = ExperimentOut.model_validate(experiment, context={"request": request}).model_dump_json()
    # A result can be tens of megabytes, and is already stored as JSON.
    result = experiment.result_json() if experiment.status == Status.DONE else "null"
    return _json(f'{summary[:-1]},"result":{result}}}')


@router.patch(
    "/{uuid:experiment_id}",
    response={200: ExperimentOut, 422: BadInput},
    openapi_extra=takes(ExperimentChanges, {"notes": "Ship it."}),
)
def edit_experiment(request: HttpRequest, experiment_id: UUID) -> Experiment:
    """Change its name or notes. Nothing else can change."""
    experiment = find(experiment_id)
    experiment.check_can_change(request.user)
    changes: dict[str, Any] = parse_body(request, ExperimentChanges).model_dump(exclude_unset=True)
    Experiment.objects.filter(pk=experiment_id).update(**changes)
    return find(experiment_id)


@router.delete("/{uuid:experiment_id}", response={204: None})
def delete_experiment(request: HttpRequest, experiment_id: UUID) -> None:
    experiment = find(experiment_id)
    experiment.check_can_delete(request.user)
    experiment.delete()


@router.post("/{uuid:experiment_id}/cancel", response={200: ExperimentOut, 409: Refusal})
def cancel(request: HttpRequest, experiment_id: UUID) -> Experiment:
    """Stop it and keep its finished cells. 409 if it is already done or has failed."""
    experiment = find(experiment_id)
    execution.cancel(experiment, request.user)
    if experiment.status != Status.CANCELLED:
        raise HttpError(409, f"The experiment has already ended: its status is {experiment.status}.")
    return experiment


@router.get("/{uuid:experiment_id}/result", response=engine.Result)
def get_result(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    """The result alone. Unless it is done: the cells that have finished or an audit's findings, and no verdicts."""
    return _json(find(experiment_id).result_json())


@router.get("/{uuid:experiment_id}/result.csv", openapi_extra=_gives("text/csv"))
def get_csv(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    """The cells that have finished, as `queuelab run --csv` prints them."""
    text = result_csv(find(experiment_id).cell_results(samples=False))
    return HttpResponse(text, content_type="text/csv; charset=utf-8")


@router.get(
    "/{uuid:experiment_id}/result.md", response={200: None, 409: Refusal}, openapi_extra=_gives("text/markdown")
)
def get_markdown(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    """The answer and its tables, as `queuelab run --markdown` prints them. 409 unless it is done."""
    experiment = find(experiment_id)
    if experiment.status != Status.DONE:
        raise HttpError(409, f"The experiment has no answer: its status is {experiment.status}.")
    return HttpResponse(result_markdown(experiment), content_type="text/markdown; charset=utf-8")


@router.get("/{uuid:experiment_id}/spec", response=dict[str, Any])
def get_spec(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    """What was submitted, ready to submit again or to give to `queuelab run`."""
    stored = get_object_or_404(Experiment.objects.only("name", "spec", "resolved_spec"), pk=experiment_id)
    renamed = {} if stored.name == stored.resolved_spec["name"] else {"name": stored.name}
    return _json(to_json(stored.spec | renamed))


@router.get("/{uuid:experiment_id}/events", response=list[EventOut])
@paginate(Pages)
def list_events(request: HttpRequest, experiment_id: UUID) -> QuerySet[Event]:
    """Every transition of the experiment and its pieces, oldest first."""
    return find(experiment_id).events.all()


@router.get("/{uuid:experiment_id}/log", openapi_extra=_gives("text/plain"))
def get_log(request: HttpRequest, experiment_id: UUID) -> HttpResponse:
    """The events as text, one a line."""
    return HttpResponse(execution.log_text(find(experiment_id)), content_type="text/plain; charset=utf-8")
