"""The pages that build a comparison, a sweep and a tuning."""

from typing import Any, cast
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_http_methods

from engine import SpecError, gallery
from engine.spec.parsing import to_data
from experiments import execution
from experiments.builder import starters
from experiments.builder.catalogue import find_policy, find_saved
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.containers import Rows
from experiments.builder.preset_changes import preset_changes
from experiments.builder.responses import respond, row_response
from experiments.builder.search_editors import SweepEditor
from experiments.models import Experiment, SavedScenario
from experiments.traces.starting import experiment_from

FORMS_REMEMBERED = 20


@require_http_methods(["GET", "HEAD", "POST"])
def compare(request: HttpRequest, kind: type[CompareEditor] = CompareEditor) -> HttpResponse:
    if request.method != "POST":
        return _opened(request, kind)
    editor = kind(request.POST)
    match request.POST.get("do"):
        case "run" | "audit":
            if started := _run(request, editor):
                return redirect(started)
        case "load":
            editor = _with_saved_scenario(request, editor)
        case "switch":
            editor = editor.completed()
        case "expand":
            editor = _as_rows(editor)
        case None if isinstance(editor, SweepEditor):
            editor = editor.varying(request.POST.get("vary", ""))
        case "add-policy":
            return _policy_row(request, editor)
    return _page(request, editor)


def _page(request: HttpRequest, editor: CompareEditor, **context: Any) -> HttpResponse:
    return respond(request, editor, scenarios=SavedScenario.objects.only("name"), **context)


def _opened(request: HttpRequest, kind: type[CompareEditor]) -> HttpResponse:
    token = request.GET.get("form", "")
    earlier = Experiment.objects.filter(pk=request.session.get("forms", {}).get(token)).first() if token else None
    # The back button comes here. It finds the form as it was sent, and sending it again starts nothing new.
    if earlier:
        response = _page(request, kind.of_stored(earlier), token=token)
    elif "from" in request.GET:
        stored = stored_experiment(request.GET["from"])
        editor = kind.of_stored(stored, todays_presets=True)
        response = _page(request, editor, stored=stored, preset_changes=preset_changes(stored.definition))
    else:
        response = _page(request, _starting_point(request, kind))
    if token:
        add_never_cache_headers(response)
    return response


def stored_experiment(reference: str) -> Experiment:
    try:
        return get_object_or_404(Experiment, pk=UUID(reference))
    except ValueError:
        raise Http404("There is no such experiment.") from None


def _starting_point(request: HttpRequest, kind: type[CompareEditor]) -> CompareEditor:
    query = request.GET
    if "example" in query:
        if query["example"] not in gallery.names():
            raise Http404("There is no such example.")
        return kind.of(gallery.example(query["example"]))
    data: dict[str, Any] = experiment_from(request) or {"scenario": starters.SCENARIO}
    if "scenario" in query:
        if (saved := find_saved(SavedScenario, query["scenario"])) is None:
            raise Http404("There is no such scenario.")
        data = {"name": saved.name, "scenario": to_data(saved.definition)}
    return kind.filled(data, query.getlist("policy"))


def _run(request: HttpRequest, editor: CompareEditor) -> Experiment | None:
    if editor.checked is None:
        return None
    user, token = cast(User, request.user), request.POST.get("token", "")[:64]
    try:
        if request.POST["do"] == "audit":
            started = execution.submit(user, editor.checked.experiment, form_token=token, audit=True)
        else:
            started = editor.submit(editor.checked, user, token)
    except SpecError as error:
        editor.refuse(error.problems)
        return None
    forms = request.session.get("forms", {}) | {token: str(started.pk)}
    request.session["forms"] = dict(list(forms.items())[-FORMS_REMEMBERED:])
    return started


def _with_saved_scenario(request: HttpRequest, editor: CompareEditor) -> CompareEditor:
    if (saved := find_saved(SavedScenario, request.POST.get("load", ""))) is None:
        messages.error(request, "Choose one of the saved scenarios in the list, then load it.")
        return editor
    messages.success(request, f"Loaded “{saved.name}”. Edits here leave the saved scenario as it is.")
    named = {"experiment.name": request.POST.get("experiment.name") or saved.name}
    return editor.replacing("scenario", to_data(saved.definition), **named)


def _as_rows(editor: CompareEditor) -> CompareEditor:
    """The ticked policies as rows to edit. If they cannot be made, the same form, which will say why."""
    if editor.mode == "rows" or (editor.mode == "matrix" and editor.shared.has_errors):
        return editor
    try:
        return editor.replacing("policies", [to_data(policy) for policy in editor.ticked_policies], mode="rows")
    except SpecError:
        return editor


def _policy_row(request: HttpRequest, editor: CompareEditor) -> HttpResponse:
    if (found := find_policy(request.POST.get("at", ""))) is None:
        raise Http404("There is no such policy.")
    assert isinstance(editor.rows.control, Rows)
    return row_response(request, editor.rows, editor.rows.control.new_row(editor.rows.name, to_data(found.policy)))
