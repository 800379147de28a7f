"""The admin. History is read-only here as everywhere: only names and notes change."""

import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator

import engine
from engine.units import counted, show_share, show_time
from experiments import runs
from experiments.accounts import SignedInRequest
from experiments.models import (
    ApiToken,
    Cell,
    Event,
    Experiment,
    Piece,
    ReplayQuestion,
    Sandbox,
    SandboxAction,
    SavedPolicy,
    SavedScenario,
    Schedule,
    ScheduledRun,
    ShareLink,
    Tally,
    Trace,
    TraceContent,
    TraceUse,
    Worker,
)
from experiments.schedules import running
from experiments.schedules.forms import ScheduleForm

MOST_CHARACTERS_SHOWN = 20_000
EXPERIMENTS_LARGE_COLUMNS = ("experiment__spec", "experiment__resolved_spec", "experiment__verdicts")

admin.site.site_header = admin.site.site_title = "QueueLab admin"


def _json(data: Any) -> str:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    return format_html("<pre>{}</pre>", Truncator(text).chars(MOST_CHARACTERS_SHOWN))


class NoAdding(admin.ModelAdmin[Any]):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class ReadOnly(NoAdding):
    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class PartOfExperiment(ReadOnly):
    large_columns: tuple[str, ...] = ()
    search_fields = ["experiment__name"]
    ordering = ["-id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request).select_related("experiment")
        return rows.defer(*self.large_columns, *EXPERIMENTS_LARGE_COLUMNS)


@admin.register(Experiment)
class ExperimentAdmin(NoAdding):
    list_display = ["name", "status", "share_done", "headline", "author", "run_count", "created_at"]
    list_filter = ["status", "engine_version", "author"]
    list_select_related = ["author"]
    search_fields = ["name", "notes", "headline"]
    date_hierarchy = "created_at"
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
        return _json(experiment.spec)

    @admin.action(description="Cancel selected experiments", permissions=["change"])
    def cancel(self, request: HttpRequest, experiments: QuerySet[Experiment]) -> None:
        cancelled = sum(runs.cancel(experiment, request.user) for experiment in experiments)
        self.message_user(request, f"Cancelled {counted(cancelled, 'experiment')}.")

    @admin.action(description="Run selected experiments again", permissions=["change"])
    def run_again(self, request: SignedInRequest, experiments: QuerySet[Experiment]) -> None:
        for experiment in experiments:
            try:
                how: dict[str, Any] = {"tune": experiment.is_tuning, "budget": experiment.budget}
                self.message_user(request, f"Queued “{runs.submit(request.user, experiment.definition, **how)}”.")
            except engine.SpecError as error:
                self.message_user(request, f"“{experiment}” cannot run: {error}", messages.ERROR)


@admin.register(Cell)
class CellAdmin(PartOfExperiment):
    large_columns = ("result", "samples")
    list_display = ["name", "index", "experiment"]
    search_fields = ["name", "experiment__name"]
    fields = ["experiment", "index", "name", "figures"]

    def figures(self, cell: Cell) -> str:
        return _json(cell.load().model_dump(mode="json", exclude={"series", "latency_distribution"}))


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


@admin.register(SavedScenario, SavedPolicy)
class SavedSpecAdmin(admin.ModelAdmin[Any]):
    list_display = ["name", "version", "author", "updated_at"]
    list_filter = ["author"]
    list_select_related = ["author"]
    search_fields = ["name", "description"]
    readonly_fields = ["version", "created_at", "updated_at"]
    fields = ["name", "description", "spec", "author", *readonly_fields]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"author": request.user.pk}


@admin.register(Trace)
class TraceAdmin(NoAdding):
    """Only the name changes here. A trace's own page deletes it, once nothing needs it."""

    list_display = ["name", "jobs", "author", "created_at"]
    list_filter = ["author"]
    list_select_related = ["author"]
    search_fields = ["name"]
    readonly_fields = ["id", "jobs", "author", "created_at"]
    fields = ["name", *readonly_fields]
    has_delete_permission = ReadOnly.has_delete_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Trace]:
        return Trace.objects.defer("fit")

    def jobs(self, trace: Trace) -> int:
        return trace.report.jobs


@admin.register(Schedule)
class ScheduleAdmin(admin.ModelAdmin[Schedule]):
    form = ScheduleForm
    list_display = ["name", "in_words", "time_zone", "paused", "next_run_at", "author"]
    list_filter = ["paused", "author"]
    list_select_related = ["author"]
    search_fields = ["name"]
    actions = ["run_now"]
    readonly_fields = ["next_run_at", "created_at"]
    fields = [*ScheduleForm.Meta.fields, "paused", "author", *readonly_fields]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"author": request.user.pk}

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its runs go with it, though none may be deleted alone."""
        return [str(schedule) for schedule in objs], {"schedules": len(objs)}, set(), []

    def view_on_site(self, schedule: Schedule) -> str:
        return schedule.get_absolute_url()

    @admin.action(description="Run selected schedules now", permissions=["change"])
    def run_now(self, request: HttpRequest, schedules: QuerySet[Schedule]) -> None:
        for schedule in schedules:
            run = running.start(schedule.pk, by_hand=True)
            self.message_user(request, f"“{schedule}”: {run.failure or 'Started.' if run else 'Already running.'}")


@admin.register(ScheduledRun)
class ScheduledRunAdmin(ReadOnly):
    list_display = ["__str__", "schedule", "status", "missed", "created_at"]
    list_filter = ["status", "schedule"]
    list_select_related = ["schedule"]
    ordering = ["-id"]
    exclude = ["figures", "samples"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ScheduledRun]:
        return ScheduledRun.objects.light()


@admin.register(TraceContent)
class TraceContentAdmin(ReadOnly):
    list_display = ["trace"]
    fields = ["trace"]
    search_fields = ["trace__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[TraceContent]:
        return TraceContent.objects.select_related("trace").defer("npz", "trace__fit")


@admin.register(TraceUse)
class TraceUseAdmin(PartOfExperiment):
    large_columns = ("trace__fit",)
    list_display = ["trace", "experiment"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("trace")


@admin.register(ShareLink)
class ShareLinkAdmin(PartOfExperiment):
    list_display = ["__str__", "experiment", "author", "created_at"]
    fields = ["experiment", "address", "author", "created_at"]
    view_on_site = False
    has_delete_permission = admin.ModelAdmin.has_delete_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("author")

    def address(self, link: ShareLink) -> str:
        return format_html('<a href="{0}">{0}</a>', link.get_absolute_url())


@admin.register(ApiToken)
class ApiTokenAdmin(NoAdding):
    list_display = ["name", "user", "prefix", "created_at", "last_used_at"]
    list_filter = ["user"]
    search_fields = ["name", "prefix", "user__username"]
    readonly_fields = ["user", "prefix", "created_at", "last_used_at"]


@admin.register(Sandbox)
class SandboxAdmin(NoAdding):
    """Only the name changes here: anything else would rewrite a past that has been shown."""

    list_display = ["name", "author", "time", "running", "action_count", "created_at"]
    list_filter = ["running", "author"]
    list_select_related = ["author"]
    search_fields = ["name"]
    readonly_fields = ["author", "created_at", "engine_version", "time", "running", "speed", "log", "frozen_spec"]
    fields = ["name", *readonly_fields]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its actions go with it, though none may be deleted alone."""
        return [str(sandbox) for sandbox in objs], {"sandboxes": len(objs)}, set(), []

    def view_on_site(self, sandbox: Sandbox) -> str:
        return sandbox.get_absolute_url()

    @admin.display(description="Clock")
    def time(self, sandbox: Sandbox) -> str:
        return show_time(sandbox.clock)

    def log(self, sandbox: Sandbox) -> str:
        actions = reverse("admin:experiments_sandboxaction_changelist")
        return format_html(
            '<a href="{}?sandbox__id__exact={}">{} actions</a>', actions, sandbox.pk, sandbox.action_count
        )

    @admin.display(description="Spec")
    def frozen_spec(self, sandbox: Sandbox) -> str:
        return _json(sandbox.spec)


@admin.register(SandboxAction)
class SandboxActionAdmin(ReadOnly):
    list_display = ["number", "sandbox", "at_us", "kind", "keys", "author", "created_at"]
    list_filter = ["kind"]
    search_fields = ["sandbox__name"]
    ordering = ["-id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[SandboxAction]:
        return SandboxAction.objects.select_related("sandbox", "author").defer("body", "sandbox__spec")
