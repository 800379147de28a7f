"""Saved scenarios, policies and traces."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from experiments.admin.base import Admin, NoAdding, PartOfExperiment, ReadOnly
from experiments.models import (
    SavedPolicy,
    SavedScenario,
    Trace,
    TraceContent,
    TraceImport,
    TraceUse,
)


@admin.register(SavedScenario, SavedPolicy)
class SavedSpecAdmin(Admin):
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
        return Trace.objects.defer("fit", "model")

    def jobs(self, trace: Trace) -> int:
        return trace.report.jobs if trace.report else 0


@admin.register(TraceContent)
class TraceContentAdmin(ReadOnly):
    list_display = ["trace"]
    fields = ["trace"]
    search_fields = ["trace__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[TraceContent]:
        return TraceContent.objects.select_related("trace").defer("npz", "trace__fit", "trace__model")


@admin.register(TraceUse)
class TraceUseAdmin(PartOfExperiment):
    large_columns = ("trace__fit", "trace__model")
    list_display = ["trace", "experiment"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("trace")


@admin.register(TraceImport)
class TraceImportAdmin(ReadOnly):
    """Its files are not shown: they may hold secrets."""

    list_display = ["name", "status", "stage", "size", "attempts", "author", "created_at"]
    list_filter = ["status"]
    list_select_related = ["author"]
    search_fields = ["name"]
    fields = ["name", "status", "stage", "size", "attempts", "author", "created_at", "expires_at"]
