"""The two ways to read an experiment: signed in by its id, or with a share link's token."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

import engine
from engine.planning.grid import Grid
from experiments.models import Experiment
from experiments.results.choices import Choices
from experiments.views.stored import StoredCells, definition_of, grid_of, replications_note, replications_text


@dataclass(frozen=True)
class Visit:
    request: HttpRequest
    experiment: Experiment
    url: str  # Of its results. Its other pages lie beneath.
    is_shared: bool = False

    @property
    def grid(self) -> Grid:
        return grid_of(self.experiment)

    @property
    def definition(self) -> engine.Experiment:
        return definition_of(self.experiment)

    @property
    def replications(self) -> str:
        return replications_text(self.experiment)

    @property
    def replications_note(self) -> str:
        return replications_note(self.experiment)

    @property
    def cells(self) -> StoredCells:
        return StoredCells(self.experiment)

    @property
    def choices(self) -> Choices:
        return Choices(self.request.GET.dict())

    @cached_property
    def finished_cells(self) -> int:
        """An audit's page grows with its runs."""
        if self.experiment.is_audit:
            return self.experiment.run_count
        return self.experiment.cell_count if self.experiment.is_tuning else self.experiment.cells.count()

    @property
    def editor(self) -> str:
        """The name of the page on which to change it."""
        if self.experiment.is_search:
            return "tune" if self.experiment.is_tuning else "audit"
        return "sweep" if self.grid.is_sweep and len(self.grid.axes) <= 2 else "compare"

    @property
    def can_change(self) -> bool:
        return not self.is_shared and self.experiment.can_change(self.request.user)

    @property
    def can_delete(self) -> bool:
        return not self.is_shared and self.experiment.can_delete(self.request.user)

    def render(self, template: str, folder: str = "pages", /, **context: Any) -> HttpResponse:
        return render(self.request, f"{folder}/{template}", {"visit": self, "experiment": self.experiment, **context})


View = Callable[..., HttpResponse]


def by_id(view: View) -> View:
    def signed_in(request: HttpRequest, pk: UUID, **arguments: Any) -> HttpResponse:
        experiment = get_object_or_404(Experiment.objects.light(), pk=pk)
        return view(Visit(request, experiment, experiment.get_absolute_url()), **arguments)

    return signed_in


def by_token(view: View) -> View:
    @login_not_required
    @require_safe
    @never_cache
    def shared(request: HttpRequest, token: str, **arguments: Any) -> HttpResponse:
        experiment = get_object_or_404(Experiment.objects.light(), share_links__token=token)
        response = view(Visit(request, experiment, reverse("shared", args=[token]), is_shared=True), **arguments)
        response["X-Robots-Tag"] = "noindex"
        return response

    return shared


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user
