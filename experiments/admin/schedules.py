"""Schedules and their runs."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from experiments.admin.base import Admin, ReadOnly
from experiments.models import (
    Schedule,
    ScheduledRun,
)
from experiments.schedules import running
from experiments.schedules.forms import ScheduleForm


@admin.register(Schedule)
class ScheduleAdmin(Admin):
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
    exclude = ["figures", "samples", "outcomes"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ScheduledRun]:
        return ScheduledRun.objects.light()
