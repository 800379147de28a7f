"""The admin site. It checks the input that Django passes on unchecked, for other apps' models as well as ours."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin import apps
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

LONGEST_SEARCH = 200


class CheckedLists(admin.ModelAdmin):  # type: ignore[type-arg]
    def get_changelist_instance(self, request: HttpRequest) -> ChangeList:
        # PostgreSQL refuses this character.
        if any("\0" in value for _, values in request.GET.lists() for value in values):
            raise IncorrectLookupParameters
        try:
            return super().get_changelist_instance(request)
        except (ValueError, OverflowError) as error:  # Such as a year that no calendar has.
            raise IncorrectLookupParameters from error

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        # Each word is a condition, and SQLite refuses a thousand of them.
        return super().get_search_results(request, queryset, search_term[:LONGEST_SEARCH])

    def response_action(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        try:
            for row_id in request.POST.getlist(ACTION_CHECKBOX_NAME):
                self.opts.pk.run_validators(self.opts.pk.to_python(row_id))
        except ValidationError:
            self.message_user(request, "There is no such row, so nothing was changed.", messages.WARNING)
            return redirect(request.get_full_path())
        return super().response_action(request, *args, **options)


def _with_checked_id(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def checked(request: HttpRequest, **ids: str) -> HttpResponse:
        try:
            return view(request, **ids)
        except ValidationError as error:  # No row can have that id.
            raise Http404 from error

    return checked


class AdminSite(admin.AdminSite):
    site_header = site_title = "QueueLab admin"

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        from django.contrib.contenttypes.views import shortcut  # It needs the models, which load after this file.

        return super().admin_view(_with_checked_id(view) if view is shortcut else view, cacheable)

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        given = admin_class or admin.ModelAdmin
        checked = type(given.__name__, (CheckedLists, given), {"__module__": given.__module__})
        super().register(model_or_iterable, checked, **options)


class AdminConfig(apps.AdminConfig):
    default_site = "queuelab_site.admin.AdminSite"
