"""Sandboxes and their logs."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from engine.units import show_time
from experiments.admin.base import NoAdding, ReadOnly, shown_json
from experiments.models import (
    Sandbox,
    SandboxAction,
)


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
        return shown_json(sandbox.spec)


@admin.register(SandboxAction)
class SandboxActionAdmin(ReadOnly):
    list_display = ["number", "sandbox", "at_us", "kind", "keys", "author", "created_at"]
    list_filter = ["kind"]
    search_fields = ["sandbox__name"]
    ordering = ["-id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[SandboxAction]:
        return SandboxAction.objects.select_related("sandbox", "author").defer("body", "sandbox__spec")
