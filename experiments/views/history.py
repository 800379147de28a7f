"""Every experiment: searched, filtered, sorted and paged by the URL."""

from typing import Any
from uuid import UUID

import django_filters
from django.core.paginator import Paginator
from django.db.models import F, OrderBy, QuerySet
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from experiments.models import Experiment, Status
from experiments.results.choices import Choices
from experiments.views.search import matching

ROWS_A_PAGE = 25
SORTS: dict[str, F | Lower] = {
    "name": Lower("name"),
    "status": F("status"),
    "cells": F("cell_count"),
    "date": F("created_at"),
}


class HistoryFilter(django_filters.FilterSet):  # type: ignore[misc]
    q = django_filters.CharFilter(method="search", max_length=200)
    status = django_filters.ChoiceFilter(choices=Status.choices, empty_label="Any status")
    author = django_filters.ChoiceFilter(choices=[("me", "Mine")], empty_label="Everyone's", method="mine")

    def search(self, experiments: QuerySet[Experiment], name: str, text: str) -> QuerySet[Experiment]:
        return experiments.filter(matching(text))

    def mine(self, experiments: QuerySet[Experiment], name: str, value: str) -> QuerySet[Experiment]:
        return experiments.filter(author=self.request.user)


@require_safe
def history(request: HttpRequest) -> HttpResponse:
    choices = Choices(request.GET.dict())
    sort = choices.among("sort", dict.fromkeys([*SORTS, *(f"-{name}" for name in SORTS)]), "-date")
    keys = dict.fromkeys([SORTS[sort.removeprefix("-")], SORTS["date"]])
    order = [OrderBy(key, descending=sort.startswith("-")) for key in keys]
    found = HistoryFilter(request.GET, Experiment.objects.order_by(*order), request=request)
    # Only keys are sorted and skipped; whole rows are read for the one page.
    page = Paginator(found.qs.values_list("pk", flat=True), ROWS_A_PAGE).get_page(request.GET.get("page"))
    ticked = valid_ids(request.GET.getlist("id"))[:ROWS_A_PAGE]
    rows = Experiment.objects.light().select_related("author").in_bulk([*page, *ticked])
    context = {
        "form": found.form,
        "page": page,
        "experiments": [rows[pk] for pk in page if pk in rows],
        "ticked": ticked,
        "ticked_elsewhere": [row for pk, row in rows.items() if pk not in page],
        "sort": sort,
        "headings": {name: _heading(choices, name, sort) for name in SORTS},
        "is_filtered": any(request.GET.get(name) for name in found.filters),
        "against": _against(request),
    }
    return render(request, "pages/history.html", context)


def _heading(choices: Choices, name: str, sort: str) -> dict[str, Any]:
    first = f"-{name}" if name in ("date", "cells") else name
    then = {name: f"-{name}", f"-{name}": name}.get(sort, first)
    return {"url": choices.url(sort=then, page=None), "order": {name: "ascending", f"-{name}": "descending"}.get(sort)}


def _against(request: HttpRequest) -> Experiment | None:
    """The experiment that the reader is finding a partner for. It stays chosen through searches and pages."""
    ids = valid_ids(request.GET.getlist("with"))
    return Experiment.objects.light().filter(pk=ids[0]).first() if ids else None


def valid_ids(texts: list[str]) -> list[UUID]:
    try:
        return [UUID(text) for text in texts]
    except ValueError:
        return []
