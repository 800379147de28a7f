"""Saved scenarios and saved policies, which have the same operations."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Field, Router
from ninja.pagination import paginate
from ninja.responses import Status as Reply

from engine.spec.errors import Problem, SpecError
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.spec.values import Name, Spec, Text
from experiments.accounts import SignedInRequest
from experiments.api.common import AuthoredOut, BadInput, Pages, parse_body, takes
from experiments.api.experiments import EXAMPLE
from experiments.api.schedules import warn_of_followers
from experiments.models import SavedPolicy, SavedScenario
from experiments.models.library import SavedSpec


class ScenarioIn(Spec, frozen=True):
    name: Name
    description: Text = ""
    spec: Scenario


class PolicyIn(Spec, frozen=True):
    name: Name
    description: Text = ""
    spec: Policy


class SavedOut(AuthoredOut):
    id: int
    name: str
    description: str
    version: int = Field(description="Rises whenever the spec changes.")
    created_at: datetime
    updated_at: datetime


class SavedWithSpec(SavedOut):
    spec: dict[str, Any]


def _router(model: type[SavedSpec], body: type[ScenarioIn | PolicyIn], noun: str, nouns: str, example: Any) -> Router:
    router = Router(tags=[f"Saved {nouns}"])
    request_body = takes(body, {"name": f"My {noun}", "spec": example})
    rows = model._default_manager.select_related("author")

    def named(verb: str, what: str = noun) -> dict[str, Any]:
        return {"operation_id": f"{verb}_{what}", "url_name": f"{verb}_{what}", "summary": f"{verb.title()} {what}"}

    def store(request: HttpRequest, saved: SavedSpec) -> SavedSpec:
        given = parse_body(request, body)
        saved.name, saved.description, saved.spec = given.name, given.description, to_data(given.spec)
        try:
            saved.check_spec()
        except SpecError as error:
            raise SpecError(Problem(("spec", *each.path), each.message) for each in error.problems) from None
        saved.save()
        return saved

    @router.get("", response=list[SavedOut], **named("list", nouns))
    @paginate(Pages)
    def list_saved(request: HttpRequest) -> QuerySet[SavedSpec]:
        return rows.defer("spec")

    @router.post("", response={201: SavedWithSpec, 422: BadInput}, openapi_extra=request_body, **named("create"))
    def create(request: SignedInRequest) -> Reply[SavedSpec]:
        return Reply(201, store(request, model(author=request.user)))

    @router.get("/{int:saved_id}", response=SavedWithSpec, **named("get"))
    def get(request: HttpRequest, saved_id: int) -> SavedSpec:
        return get_object_or_404(rows, pk=saved_id)

    @router.put(
        "/{int:saved_id}", response={200: SavedWithSpec, 422: BadInput}, openapi_extra=request_body, **named("replace")
    )
    def replace(request: HttpRequest, saved_id: int) -> SavedSpec:
        saved = get_object_or_404(rows, pk=saved_id)
        saved.check_can_change(request.user)
        return store(request, saved)

    @router.delete("/{int:saved_id}", response={204: None}, **named("delete"))
    def delete(request: HttpRequest, response: HttpResponse, saved_id: int) -> None:
        """The header `Warning` names any schedule that took it as an input."""
        saved = get_object_or_404(rows, pk=saved_id)
        saved.check_can_delete(request.user)
        warn_of_followers(response, saved)
        saved.delete()

    return router


scenarios = _router(SavedScenario, ScenarioIn, "scenario", "scenarios", EXAMPLE["scenario"])
policies = _router(SavedPolicy, PolicyIn, "policy", "policies", {"order": "lifo"})
