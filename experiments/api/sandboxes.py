from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from ninja import Field, Header, Query, Router, Schema
from ninja.pagination import paginate
from ninja.responses import Status as Reply

import engine
from engine import replay
from engine.files import read_data
from engine.spec.parsing import to_data
from experiments.accounts import SignedInRequest
from experiments.api.common import AuthoredOut, BadInput, Pages, Refusal, authenticate_again, parse_body, takes
from experiments.models import Sandbox, SandboxAction
from experiments.results.spec_view import file_stem
from experiments.sandbox import actions, consumers, lifecycle, rerun, state
from experiments.sandbox.transactions import SandboxTransaction, transact

router = Router(tags=["Sandboxes"])

BODIES = (actions.NewJob, actions.Controls, actions.DeadLetters, consumers.ReceiveOptions)
JSON_LINES = "application/x-ndjson"
REFUSALS = {409: Refusal, 422: BadInput}
EXAMPLE = {
    "name": "A queue for my own consumers",
    "scenario": {"pools": [{"workers": 0}]},
    "policies": [{"retry": {"max_attempts": 3}, "delivery": {"lease": 30}}],
}
AN_INCIDENT = {"schema": {"type": "object", "required": ["kind"]}, "example": {"kind": "stall", "duration": "10s"}}

IdempotencyKey = Annotated[
    str,
    Header(alias="Idempotency-Key", max_length=200, description="The same request with the same key acts only once."),
]


class SandboxOut(AuthoredOut):
    id: UUID
    url: str = Field(description="Its page.")
    name: str
    engine_version: str
    created_at: datetime

    @staticmethod
    def resolve_url(sandbox: Sandbox, context: dict[str, HttpRequest]) -> str:
        return context["request"].build_absolute_uri(sandbox.get_absolute_url())


class SandboxState(Schema):
    id: UUID
    url: str
    name: str
    author: str | None
    engine_version: str
    created_at: datetime
    clock: float = Field(description="Simulated seconds since it began.")
    length: float = Field(description="Where the clock stops.")
    running: bool
    speed: float
    generating: bool
    actions: int
    most_actions: int
    closed: str = Field(description="Why it takes no more actions. Empty while it does.")
    jobs: int = Field(description="How many have arrived.")
    dead_letters: int = Field(description="Dead jobs that have not been sent back.")
    totals: dict[str, int] = Field(
        description="Jobs that are ready, waiting, taken, done, dead, dropped and, if any can be, merged."
    )
    queues: list[dict[str, Any]]
    held_back: list[dict[str, Any]] | None = Field(description="What holds most jobs back. Null if nothing can.")
    pools: list[dict[str, Any]]
    dependencies: list[dict[str, Any]]
    incidents: list[dict[str, Any]] = Field(description="Those that are going on.")


class ActionOut(AuthoredOut):
    number: int
    at: float = Field(description="The sandbox's clock.")
    kind: str
    keys: dict[str, Any]
    job: int | None = Field(description="The first job that it added.")
    resends: int | None = Field(description="The dead letter that it sent back.")
    created_at: datetime


class ActionWithBody(ActionOut):
    body: Any


class JobId(Schema):
    id: int


class ReceivedJob(JobId):
    type: str
    key: str | None
    body: Any
    attempt: int = Field(description="From 1.")
    receipt: str


class Received(Schema):
    jobs: list[ReceivedJob]


class DeadLetter(JobId):
    type: str
    key: str | None
    attempts: int
    died_at: float
    body: Any


class DeadLetterPage(Schema):
    items: list[DeadLetter]
    count: int


class SentBack(JobId):
    was: int = Field(description="The dead letter's id.")


class SentBackJobs(Schema):
    jobs: list[SentBack]


def _state(request: HttpRequest, txn: SandboxTransaction) -> dict[str, Any]:
    return SandboxOut.model_validate(txn.sandbox, context={"request": request}).model_dump() | state.state(txn)


def _act(
    request: SignedInRequest, sandbox_id: UUID, key: str, act: Callable[[SandboxTransaction], SandboxAction]
) -> SandboxAction:
    whole = f"{request.user.pk} {request.path} {key}\n".encode() + request.body if key else b""
    return transact(sandbox_id, lambda txn: actions.once(txn, whole, lambda: act(txn)), request.user)


@router.post("", response={201: SandboxOut, 422: BadInput}, openapi_extra=takes(engine.Experiment, EXAMPLE))
def create_sandbox(request: SignedInRequest, response: HttpResponse) -> Reply[Sandbox]:
    """From an experiment of one policy, which may have no jobs and no workers. With no keys, the default sandbox."""
    data = read_data(request.body) or lifecycle.DEFAULT
    sandbox = lifecycle.create(request.user, engine.parse(engine.Experiment, {"scenario": {}} | data))
    response["Location"] = f"{request.path}/{sandbox.pk}"
    return Reply(201, sandbox)


@router.get("", response=list[SandboxOut])
@paginate(Pages)
def list_sandboxes(request: HttpRequest) -> QuerySet[Sandbox]:
    return Sandbox.objects.defer("spec").select_related("author")


@router.get("/{uuid:sandbox_id}", response={200: SandboxState, 409: Refusal})
def get_sandbox(request: HttpRequest, sandbox_id: UUID) -> dict[str, Any]:
    """Its state now."""
    return transact(sandbox_id, lambda txn: _state(request, txn))


@router.patch(
    "/{uuid:sandbox_id}", response={200: SandboxState, **REFUSALS}, openapi_extra=takes(actions.Controls, {"speed": 10})
)
def control_sandbox(request: SignedInRequest, sandbox_id: UUID) -> dict[str, Any]:
    """Run or pause the clock, set its speed, and start or stop the generator."""

    def control(txn: SandboxTransaction) -> dict[str, Any]:
        actions.set_controls(txn, parse_body(request, actions.Controls))
        return _state(request, txn)

    return transact(sandbox_id, control, request.user)


@router.delete("/{uuid:sandbox_id}", response={204: None})
def delete_sandbox(request: HttpRequest, sandbox_id: UUID) -> None:
    lifecycle.delete(sandbox_id, request.user)


@router.post("/{uuid:sandbox_id}/reset", response={204: None})
def reset_sandbox(request: SignedInRequest, sandbox_id: UUID) -> None:
    """Back to time 0, with no actions. Earlier receipts stop working."""
    lifecycle.reset(sandbox_id, request.user)


@router.post(
    "/{uuid:sandbox_id}/incidents",
    response={201: ActionOut, **REFUSALS},
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": AN_INCIDENT}}},
)
def start_incident(request: SignedInRequest, sandbox_id: UUID, key: IdempotencyKey = "") -> Reply[SandboxAction]:
    """One of a scenario's incidents, without `at`: it begins now."""
    keys = read_data(request.body)
    return Reply(201, _act(request, sandbox_id, key, lambda txn: actions.start_incident(txn, keys)))


@router.post(
    "/{uuid:sandbox_id}/jobs",
    response={201: JobId, **REFUSALS},
    openapi_extra=takes(actions.NewJob, {"body": {"to": "someone@example.com"}}),
)
def send_job(request: SignedInRequest, sandbox_id: UUID, key: IdempotencyKey = "") -> Reply[dict[str, int | None]]:
    """It is on disk before this answers."""
    action = _act(request, sandbox_id, key, lambda txn: actions.send(txn, parse_body(request, actions.NewJob)))
    return Reply(201, {"id": action.job})


@router.get("/{uuid:sandbox_id}/jobs/{int:job}", response={200: dict[str, Any], 409: Refusal})
def get_job(request: HttpRequest, sandbox_id: UUID, job: int) -> dict[str, Any]:
    """Its body, and its story so far."""

    def tell(txn: SandboxTransaction) -> dict[str, Any]:
        if job >= txn.run.arrived:
            raise Http404
        story = replay.story(txn.run, job, until_us=txn.now_us) or {}
        return {"id": job, "body": actions.bodies_of(txn, [job]).get(job), **story}

    return transact(sandbox_id, tell)


@router.post(
    "/{uuid:sandbox_id}/receive",
    response={200: Received, **REFUSALS},
    openapi_extra=takes(consumers.ReceiveOptions, {"max": 10, "wait": 20}),
)
def receive_jobs(request: SignedInRequest, response: HttpResponse, sandbox_id: UUID) -> dict[str, Any]:
    """Each is hidden for the lease, and then comes back unless it has been deleted.

    If too many requests are waiting already, an empty answer comes at once, with `Retry-After`.
    """
    has_left = request.META.get("waitress.client_disconnected", lambda: False)
    options = parse_body(request, consumers.ReceiveOptions)
    try:
        return {"jobs": consumers.receive(sandbox_id, lambda: authenticate_again(request), options, has_left)}
    except consumers.TooManyLongPollsError:
        response["Retry-After"] = "1"
        return {"jobs": []}


@router.delete("/{uuid:sandbox_id}/receipts/{str:receipt}", response={204: None, 409: Refusal})
def delete_job(request: SignedInRequest, sandbox_id: UUID, receipt: str) -> Reply[None]:
    """The job is done. 409 if it was dead first."""
    transact(sandbox_id, lambda txn: consumers.delete(txn, receipt), request.user)
    return Reply(204, None)


@router.get("/{uuid:sandbox_id}/dead-letters", response={200: DeadLetterPage, 409: Refusal})
def list_dead_letters(request: HttpRequest, sandbox_id: UUID, page: Annotated[Pages.Input, Query()]) -> dict[str, Any]:
    """The dead jobs that have not been sent back, oldest first."""

    def listed(txn: SandboxTransaction) -> dict[str, Any]:
        dead = actions.dead_letters(txn)
        return {"items": state.letters(txn, dead[page.offset : page.offset + page.limit]), "count": len(dead)}

    return transact(sandbox_id, listed)


@router.post(
    "/{uuid:sandbox_id}/dead-letters/send-back",
    response={200: SentBackJobs, **REFUSALS},
    openapi_extra=takes(actions.DeadLetters, {}),
)
def send_back(request: SignedInRequest, sandbox_id: UUID) -> dict[str, Any]:
    """Each becomes a new job, with the same type, key, duration, attempt limit and body."""
    letters = parse_body(request, actions.DeadLetters)
    sent = transact(sandbox_id, lambda txn: actions.send_back(txn, letters), request.user)
    return {"jobs": [{"id": new, "was": old} for old, new in sent.items()]}


@router.get("/{uuid:sandbox_id}/actions", response=list[ActionOut])
@paginate(Pages)
def list_actions(request: HttpRequest, sandbox_id: UUID) -> QuerySet[SandboxAction]:
    """Its log, oldest first."""
    return get_object_or_404(Sandbox.objects.only("pk"), pk=sandbox_id).actions.defer("body").select_related("author")


@router.get("/{uuid:sandbox_id}/log", openapi_extra={"responses": {200: {"content": {JSON_LINES: {}}}}})
def download_log(request: HttpRequest, sandbox_id: UUID) -> StreamingHttpResponse:
    """Its whole log with the jobs' bodies, an action a line. It needs no engine, so it works after any upgrade."""
    sandbox = get_object_or_404(Sandbox.objects.only("name"), pk=sandbox_id)
    log = sandbox.actions.select_related("author").iterator(rerun.ACTIONS_AT_ONCE)
    lines = (ActionWithBody.model_validate(action).model_dump_json() + "\n" for action in log)
    disposition = content_disposition_header(True, f"{file_stem(sandbox.name)}-log.jsonl")
    return StreamingHttpResponse(lines, JSON_LINES, headers={"Content-Disposition": disposition})


@router.post("/{uuid:sandbox_id}/rerun", response={201: SandboxOut, **REFUSALS})
def rerun_sandbox(request: SignedInRequest, sandbox_id: UUID) -> Reply[Sandbox]:
    """For a sandbox of an earlier engine: a new, paused one with the same actions. Its job ids may differ."""
    return Reply(201, rerun.rerun(sandbox_id, request.user))


@router.get("/{uuid:sandbox_id}/spec", response=dict[str, Any])
def get_sandbox_spec(request: HttpRequest, sandbox_id: UUID) -> dict[str, Any]:
    """What has happened so far, as an experiment to submit or to give to `queuelab run`."""
    return to_data(transact(sandbox_id, lifecycle.as_experiment))
