"""Share links and API tokens."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from experiments.admin.base import NoAdding, PartOfExperiment
from experiments.models import (
    ApiToken,
    ShareLink,
)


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
