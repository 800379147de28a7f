"""Experiments and how they ran."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join

import engine
from engine.units import counted, show_share
from experiments import execution
from experiments.accounts import SignedInRequest
from experiments.admin.base import EXPERIMENTS_LARGE_COLUMNS, NoAdding, PartOfExperiment, ReadOnly, shown_json
from experiments.builder.search_editors import chosen_budget
from experiments.models import (
    Cell,
    Event,
    Experiment,
    Piece,
    ReplayQuestion,
    Tally,
    Worker,
)


@admin.register(Experiment)
class ExperimentAdmin(NoAdding):
    list_display = ["name", "status", "share_done", "headline", "author", "run_count", "created_at"]
    list_filter = ["status", "is_tuning", "is_audit", "created_at", "engine_version", "author"]
    list_select_related = ["author"]
    search_fields = ["name", "notes", "headline"]
    actions = ["cancel", "run_again"]
    readonly_fields = [
        *("author", "status", "share_done", "headline", "failure", "created_at", "started_at", "finished_at"),
        *("engine_version", "cell_count", "run_count", "parts", "frozen_spec"),
    ]
    fields = [*Experiment.EDITABLE, *readonly_fields]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Experiment]:
        return Experiment.objects.light()

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its cells, pieces and events go with it, though none may be deleted alone. There can be thousands."""
        return [str(experiment) for experiment in objs], {"experiments": len(objs)}, set(), []

    def view_on_site(self, experiment: Experiment) -> str:
        return experiment.get_absolute_url()

    @admin.display(description="Progress", ordering="progress")
    def share_done(self, experiment: Experiment) -> str:
        return show_share(experiment.progress)

    @admin.display(description="Records")
    def parts(self, experiment: Experiment) -> str:
        links = [
            (reverse(f"admin:experiments_{name}_changelist"), experiment.pk, name)
            for name in ("cell", "piece", "event")
        ]
        return format_html_join(" · ", '<a href="{}?experiment__id__exact={}">{}s</a>', links)

    @admin.display(description="Spec")
    def frozen_spec(self, experiment: Experiment) -> str:
        return shown_json(experiment.spec)

    @admin.action(description="Cancel selected experiments", permissions=["change"])
    def cancel(self, request: HttpRequest, experiments: QuerySet[Experiment]) -> None:
        cancelled = sum(execution.cancel(experiment, request.user) for experiment in experiments)
        self.message_user(request, f"Cancelled {counted(cancelled, 'experiment')}.")

    @admin.action(description="Run selected experiments again", permissions=["change"])
    def run_again(self, request: SignedInRequest, experiments: QuerySet[Experiment]) -> None:
        for experiment in experiments:
            try:
                how: dict[str, Any] = {"tune": experiment.is_tuning, "budget": chosen_budget(experiment)}
                queued = execution.submit(
                    request.user,
                    experiment.definition_to_rerun,
                    audit=experiment.is_audit,
                    origin=experiment.origin,
                    **how,
                )
                self.message_user(request, f"Queued “{queued}”.")
            except engine.SpecError as error:
                self.message_user(request, f"“{experiment}” cannot run: {error}", messages.ERROR)


@admin.register(Cell)
class CellAdmin(PartOfExperiment):
    large_columns = ("result", "samples")
    list_display = ["name", "index", "replications", "experiment"]
    search_fields = ["name", "experiment__name"]
    fields = ["experiment", "index", "name", "replications", "figures"]

    def figures(self, cell: Cell) -> str:
        return shown_json(cell.load().model_dump(mode="json", exclude={"series", "latency_distribution"}))


@admin.register(Piece)
class PieceAdmin(PartOfExperiment):
    large_columns = ("output",)
    list_display = ["__str__", "experiment", "status", "failures", "worker", "due_at"]
    list_filter = ["status"]


@admin.register(Event)
class EventAdmin(PartOfExperiment):
    list_display = ["at", "experiment", "kind", "message", "worker"]
    list_filter = ["kind"]
    search_fields = ["experiment__name", "message", "worker"]


@admin.register(Worker)
class WorkerAdmin(ReadOnly):
    list_display = ["name", "threads", "engine_version", "compiling", "started_at", "seen_at"]


@admin.register(ReplayQuestion)
class ReplayQuestionAdmin(ReadOnly):
    list_display = ["__str__", "experiment", "wanted_at", "tries"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ReplayQuestion]:
        return super().get_queryset(request).defer("answer", *EXPERIMENTS_LARGE_COLUMNS)


@admin.register(Tally)
class TallyAdmin(ReadOnly):
    list_display = ["status", "at_most", "count", "seconds"]
    ordering = ["status", "at_most"]
