"""Schedules. The site's form checks every body, so both accept and say the same."""

from collections.abc import Iterable
from datetime import datetime
from json import dumps
from typing import Annotated, Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import NON_FIELD_ERRORS
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate
from ninja.responses import Status as Reply

from engine.spec.errors import Problem, SpecError
from engine.spec.values import Count, Name, Spec, Text
from engine.units import listed
from experiments.accounts import SignedInRequest
from experiments.api.common import AuthoredOut, BadInput, Pages, Refusal, parse_body, takes
from experiments.models import Schedule, ScheduledRun, Trace
from experiments.models.library import SavedSpec
from experiments.schedules import running
from experiments.schedules.forms import ScheduleForm
from experiments.schedules.status import ScheduleStatus, statuses, tag_of

router = Router(tags=["Schedules"])

EXAMPLE = {"name": "Nightly", "scenario": 1, "policies": ["celery"], "require": ["lost < 0.1%"]}


class ScheduleIn(Spec, frozen=True):
    """A new schedule needs `name`, `scenario` and `policies`. In a change, keys left out stay as they are."""

    name: Name | None = None
    cron: Text = Field(default=Schedule._meta.get_field("cron").default, description="When it runs, as a cron line.")
    time_zone: Name = Field(default=settings.TIME_ZONE, description="Of the cron line.")
    paused: bool = False
    scenario: Count | None = Field(default=None, description="A saved scenario's id.")
    policies: list[Count | Name] = Field(default=[], description="Ids of saved policies, or names of built-in ones.")
    trace_name: Name | None = Field(default=None, description="Each run replays the newest upload of this name.")
    trace_author: Text | None = Field(default=None, description="The user whose uploads of that name it follows.")
    fresh_seed: bool = False
    replications: Count | None = Field(default=None, description="If null, as many as the answer needs.")
    objective: Text = Field(default="", description="The metric to watch for regressions.")
    require: list[Text] = Field(default=[], description='Requirements, such as "lost < 0.1%".')
    is_audit: bool = Field(default=False, description="Each run audits the one policy.")
    survive: Text = Field(default="", description='For an audit, such as "load=2 outage=10m".')
    recipients: list[Text] = Field(default=[], description="E-mail addresses that hear of each new flag.")


class RunOut(Schema):
    number: int
    status: ScheduledRun.Status
    state: str = Field(description='In a word or two, such as "fine" or "regression".')
    flags: list[str] = Field(description="All that is wrong or in doubt.")
    changes: list[str] = Field(description="How its inputs differ from those of the last run that was done.")
    accepted: bool
    experiment_id: UUID | None = Field(description="Null until it has begun, or if the experiment has been deleted.")
    created_at: datetime
    due_at: datetime | None = Field(description="Null if it was started by hand.")

    @staticmethod
    def resolve_state(run: ScheduledRun) -> str:
        return tag_of(run).text

    @staticmethod
    def resolve_flags(run: ScheduledRun) -> list[str]:
        return list(run.flags.values())


class ScheduleOut(AuthoredOut):
    id: int
    url: str = Field(description="Its page.")
    settings: dict[str, Any] = Field(description="Every key of the body that would create it.")
    state: str = Field(description='In a word or two, such as "fine", "regression" or "cannot run".')
    flags: list[str] = Field(description="All that is wrong or in doubt now.")
    last_run: RunOut | None = Field(description="The last that was done or failed.")
    running: RunOut | None
    next_run_at: datetime | None = Field(description="Null while it is paused.")
    created_at: datetime

    @staticmethod
    def resolve_author(row: Any) -> str | None:
        return AuthoredOut.resolve_author(row["schedule"])


class SchedulePage(Schema):
    items: list[ScheduleOut]
    count: int


def _rows() -> QuerySet[Schedule]:
    return Schedule.objects.select_related("author", "trace_author")


def _settings(schedule: Schedule) -> dict[str, Any]:
    return {key: schedule.serializable_value(key) for key in ScheduleIn.model_fields} | {
        "policies": [int(each) if each.isdecimal() else each for each in schedule.policies],
        "trace_name": schedule.trace_name or None,
        "trace_author": schedule.trace_author and schedule.trace_author.username,
        "require": schedule.requirements,
        "recipients": schedule.addresses,
    }


def _shown(request: HttpRequest, schedules: Iterable[Schedule]) -> list[dict[str, Any]]:
    def one(schedule: Schedule, status: ScheduleStatus) -> dict[str, Any]:
        return {
            "schedule": schedule,
            "id": schedule.pk,
            "url": request.build_absolute_uri(schedule.get_absolute_url()),
            "settings": _settings(schedule),
            "state": status.tag.text,
            "flags": status.flags,
            "last_run": status.last,
            "running": status.running,
            "next_run_at": schedule.next_run_at,
            "created_at": schedule.created_at,
        }

    return [one(status.schedule, status) for status in statuses(schedules)]


def _valid_form(schedule: Schedule, keys: dict[str, Any]) -> ScheduleForm:
    """Raises SpecError."""
    texts = {"require": "\n".join(keys["require"]), "recipients": ", ".join(keys["recipients"])}
    form = ScheduleForm(keys | texts, instance=schedule)
    form.fields["trace_author"].to_field_name = "username"  # type: ignore[attr-defined]
    if not form.is_valid():
        raise SpecError(
            Problem(() if field == NON_FIELD_ERRORS else (field,), str(message))
            for field, messages in form.errors.items()
            for message in messages
        )
    return form


def warn_of_followers(response: HttpResponse, doomed: SavedSpec | Trace) -> None:
    """Call it before deleting. A header says it, since a 204 has no body."""
    followers = [each for each in Schedule.objects.all() if each.follows(doomed)]
    if names := [f"{each} ({reverse('api:get_schedule', args=[each.pk])})" for each in followers]:
        warning = f"It was the input of the schedule{'s' * (len(names) > 1)} {listed(names)}."
        response["Warning"] = f"299 - {dumps(warning)}"


@router.get("", response=SchedulePage)
def list_schedules(request: HttpRequest, page: Annotated[Pages.Input, Query()]) -> dict[str, Any]:
    """Everyone's schedules, by name."""
    return {"items": _shown(request, _rows()[page.offset : page.offset + page.limit]), "count": _rows().count()}


@router.post("", response={201: ScheduleOut, 422: BadInput}, openapi_extra=takes(ScheduleIn, EXAMPLE))
def create_schedule(request: SignedInRequest, response: HttpResponse) -> Reply[dict[str, Any]]:
    """It starts a first run, for later ones to be compared with. The same body again gives the same schedule."""
    given = parse_body(request, ScheduleIn)
    schedule = _valid_form(Schedule(author=request.user, paused=given.paused), dict(given)).create()[0]
    response["Location"] = f"{request.path}/{schedule.pk}"
    return Reply(201, get_schedule(request, schedule.pk))


@router.get("/{int:schedule_id}", response=ScheduleOut)
def get_schedule(request: HttpRequest, schedule_id: int) -> dict[str, Any]:
    schedule = get_object_or_404(_rows(), pk=schedule_id)
    running.settle_runs(schedule)
    return _shown(request, [schedule])[0]


@router.patch(
    "/{int:schedule_id}", response={200: ScheduleOut, 422: BadInput}, openapi_extra=takes(ScheduleIn, {"paused": True})
)
def edit_schedule(request: HttpRequest, schedule_id: int) -> dict[str, Any]:
    """The changes apply from the next run. `paused` alone may be set even on a schedule that cannot run."""
    schedule = Schedule.to_change(request.user, schedule_id)
    changes = parse_body(request, ScheduleIn).model_dump(exclude_unset=True)
    schedule.paused = changes.pop("paused", schedule.paused)
    if changes:
        _valid_form(schedule, _settings(schedule) | changes).save()
    else:
        schedule.save(update_fields=["paused", "next_run_at"])
    return get_schedule(request, schedule_id)


@router.delete("/{int:schedule_id}", response={204: None})
def delete_schedule(request: HttpRequest, schedule_id: int) -> None:
    """Its experiments stay."""
    schedule = get_object_or_404(Schedule, pk=schedule_id)
    schedule.check_can_delete(request.user)
    schedule.delete()


@router.get("/{int:schedule_id}/runs", response=list[RunOut])
@paginate(Pages)
def list_scheduled_runs(request: HttpRequest, schedule_id: int) -> QuerySet[ScheduledRun]:
    """Newest first."""
    schedule = get_object_or_404(Schedule, pk=schedule_id)
    running.settle_runs(schedule)
    return schedule.runs.all().light()


@router.post("/{int:schedule_id}/runs", response={202: RunOut, 409: Refusal})
def run_schedule(request: HttpRequest, schedule_id: int) -> Reply[ScheduledRun]:
    """Start a run now."""
    running.settle_runs(Schedule.to_change(request.user, schedule_id))
    if (run := running.start(schedule_id, by_hand=True)) is None:
        raise HttpError(409, running.NEVER_OVERLAP)
    return Reply(202, run)


@router.post("/{int:schedule_id}/runs/{int:number}/accept", response={200: RunOut, 409: Refusal})
def accept_scheduled_run(request: HttpRequest, schedule_id: int, number: int) -> ScheduledRun:
    """Accept its regressions, and compare later runs with it."""
    run = get_object_or_404(Schedule.to_change(request.user, schedule_id).runs.all().light(), number=number)
    if run.status != ScheduledRun.Status.DONE:
        raise HttpError(409, f"The run has no result: its status is {run.status}.")
    running.accept(run)
    run.refresh_from_db(fields=["accepted"])
    return run
