"""The two libraries: their lists, their editors, and deleting."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db import transaction
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from engine import SpecError
from engine.spec.parsing import to_data
from engine.units import listed
from experiments.builder import catalogue, starters
from experiments.builder.catalogue import Saved
from experiments.builder.library_editors import Item, LibraryEditor, PolicyEditor, ScenarioEditor
from experiments.builder.responses import download, respond
from experiments.builder.starting_points import starting_point
from experiments.models import SavedPolicy, SavedScenario, Schedule
from experiments.views.access import user_of

PAGE_SIZE = 25
LIST_OF = {"scenario": "scenarios", "policy": "policies"}


@require_safe
def scenarios(request: HttpRequest) -> HttpResponse:
    page = _found(request, SavedScenario)
    rows = [(saved, catalogue.saved_facts(saved), saved.can_change(request.user)) for saved in page]
    return render(request, "builder/scenarios.html", {"page": page, "rows": rows, "schedules": Schedule.objects.all()})


@require_safe
def policies(request: HttpRequest) -> HttpResponse:
    page = _found(request, SavedPolicy)
    rows = [(catalogue.listed_policy(saved), saved.can_change(request.user)) for saved in page]
    context = {
        "page": page,
        "rows": rows,
        "schedules": Schedule.objects.all(),
        "built_in": catalogue.built_in_policies(),
        "presets": catalogue.preset_policies(),
    }
    return render(request, "builder/policies.html", context)


def _found(request: HttpRequest, model: type[Saved]) -> "Page[Saved]":
    words = request.GET.get("q", "").replace("\0", "").strip()
    found = model.objects.select_related("author").filter(Q(name__icontains=words) | Q(description__icontains=words))
    return Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))


@require_http_methods(["GET", "HEAD", "POST"])
def edit_scenario(request: HttpRequest, pk: str = "") -> HttpResponse:
    if request.method == "POST":
        return _posted(request, ScenarioEditor(request.POST), SavedScenario, pk)
    if not pk and (system := _system_in(request)):
        return _page(request, ScenarioEditor.filled(system["name"], "", system["scenario"]), None)
    if not (reference := pk or request.GET.get("copy")):
        return _page(request, ScenarioEditor.filled("New scenario", "", starters.SCENARIO), None)
    if (saved := catalogue.find_saved(SavedScenario, reference)) is None:
        raise Http404("There is no such scenario.")
    name = saved.name if pk else _copy_name(saved.name)
    editor = ScenarioEditor.filled(name, saved.description, to_data(saved.definition))
    return _page(request, editor, saved if pk else None)


@require_http_methods(["GET", "HEAD", "POST"])
def edit_policy(request: HttpRequest, pk: str = "") -> HttpResponse:
    if request.method == "POST":
        posted = PolicyEditor(request.POST)
        if request.POST.get("do") == "export-runnable" and posted.checked and not posted.errors():
            try:
                return download(posted.checked.about.name, posted.runnable(posted.checked))
            except SpecError as error:
                messages.error(request, f"The policy does not fit that scenario, so choose another: {error}")
        return _posted(request, posted, SavedPolicy, pk)
    if not pk and (system := _system_in(request)):
        today = system["policies"][0]
        return _page(request, PolicyEditor.filled(today["name"], f"As imported: {system['name']}.", today), None)
    if not (reference := pk or request.GET.get("copy")):
        return _page(request, PolicyEditor.filled("New policy", "", starters.POLICY), None)
    if (found := catalogue.find_policy(reference)) is None:
        raise Http404("There is no such policy.")
    name = found.policy.name if pk else _copy_name(found.policy.name)
    editor = PolicyEditor.filled(name, found.description, to_data(found.policy))
    return _page(request, editor, found.saved if pk else None)


def _system_in(request: HttpRequest) -> dict[str, Any] | None:
    start = starting_point({way: request.GET[way] for way in ("replay", "fit") if way in request.GET})
    return start.data if start else None


def _copy_name(name: str) -> str:
    return f"{name[:113]} (copy)"


def _page(request: HttpRequest, editor: LibraryEditor, saved: Saved | None, **context: Any) -> HttpResponse:
    shared = {
        "saved": saved,
        "can_change": saved is not None and saved.can_change(request.user),
        "lock_version": request.POST.get("lock_version", _version(saved) if saved else ""),
        "scenarios": SavedScenario.objects.only("name"),
    }
    return respond(request, editor, **shared | context)


def _version(saved: Saved) -> str:
    """Changes with every save, so a form that holds an older one was opened before that save."""
    return saved.updated_at.isoformat()


def _posted(request: HttpRequest, editor: LibraryEditor, model: type[Saved], pk: str) -> HttpResponse:
    # Only the Overwrite button carries the newer version, so no other way of saving can pass over it.
    overwrite = request.POST.get("overwrite")
    do, version = ("save", overwrite) if overwrite else (request.POST.get("do"), request.POST.get("lock_version"))
    if do not in ("save", "save-copy", "compare", "configure") or editor.checked is None or editor.errors():
        return _page(request, editor, catalogue.find_saved(model, pk))
    fields = _fields(editor.checked)
    if do == "save-copy" and (original := catalogue.find_saved(model, pk)) and original.name == fields["name"]:
        name = _copy_name(original.name)
        copies = model.objects.filter(name__startswith=name[:110])
        others = [each.name for each in copies if not catalogue.holds(each, fields | {"name": each.name})]
        fields["name"] = catalogue.unused_name(name, others)
    with transaction.atomic():
        saved = model.objects.select_for_update().filter(pk=pk).first() if pk and do != "save-copy" else None
        if saved:
            saved.check_can_change(request.user)
        is_stale = saved is not None and version != _version(saved) and not catalogue.holds(saved, fields)
        if saved is None:  # One that was deleted meanwhile is saved anew.
            saved = catalogue.saved_once(model, user_of(request), **fields)
        elif not is_stale:
            for name, value in fields.items():
                setattr(saved, name, value)
            saved.save()
    if is_stale:
        response = _page(request, editor, saved, conflict=_version(saved))
        response.status_code = 409
        return response
    messages.success(request, f"Saved “{saved.name}”.")
    if do == "configure" and model is SavedPolicy:
        return redirect("policy-export", saved.pk)
    if do != "compare":
        return redirect(LIST_OF[editor.noun])
    against = catalogue.find_saved(SavedScenario, request.POST.get("against", ""))
    chosen = ({"scenario": against.pk} if against else {}) | {editor.noun: saved.pk}
    return redirect(reverse("compare", query=chosen))


def _fields(item: Item) -> dict[str, Any]:
    spec = {key: value for key, value in to_data(item.spec).items() if key != "name"}
    return item.about.model_dump() | {"spec": spec}


@require_POST
def delete(request: HttpRequest, pk: str, model: type[Saved], noun: str) -> HttpResponse:
    saved = get_object_or_404(model, pk=pk)
    saved.check_can_delete(request.user)
    if names := [f"“{schedule}”" for schedule in Schedule.objects.all() if schedule.follows(saved)]:
        messages.warning(request, f"These schedules cannot run until they are edited: {listed(names)}.")
    saved.delete()
    messages.success(request, f"Deleted “{saved.name}”. Experiments that used it keep their own copy.")
    return redirect(LIST_OF[noun])
