"""The pages that build a comparison, a sweep and a tuning."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_http_methods

from engine import SpecError
from engine.spec.parsing import to_data
from experiments import execution
from experiments.builder import starting_points
from experiments.builder.catalogue import find_policy
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.containers import new_row
from experiments.builder.policy_rows import opened_on, starting_from, with_rows
from experiments.builder.preset_changes import preset_changes
from experiments.builder.responses import respond, row_response
from experiments.builder.search_editors import SweepEditor
from experiments.models import Experiment
from experiments.models.experiment import NO_ORIGIN
from experiments.views.access import user_of

FORMS_REMEMBERED = 20


@require_http_methods(["GET", "HEAD", "POST"])
def compare(request: HttpRequest, kind: type[CompareEditor] = CompareEditor) -> HttpResponse:
    if request.method != "POST":
        return _opened(request, kind)
    editor = kind(request.POST)
    # Whatever button is pressed, the scenario that the list shows is the one that is meant.
    if reference := request.POST.get("load"):
        if (chosen := starting_points.referred_to(reference)) is None:
            messages.error(request, "That scenario has been deleted, so nothing was started. Choose another.")
            return _page(request, editor)
        editor = starting_from(editor, chosen)
    match request.POST.get("do"):
        case "run" | "audit":
            if started := _run(request, editor):
                return redirect(started)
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
    return respond(request, editor, offered=starting_points.offered(), **context)


def _opened(request: HttpRequest, kind: type[CompareEditor]) -> HttpResponse:
    token = request.GET.get("form", "")
    earlier = Experiment.objects.filter(pk=request.session.get("forms", {}).get(token)).first() if token else None
    # The back button comes here. It finds the form as it was sent, and sending it again starts nothing new.
    if earlier:
        response = _page(request, kind.of_stored(earlier), token=token)
    else:
        start = starting_points.starting_point(request.GET.dict() | starting_points.SAMPLE)
        assert start
        if stored := start.stored:
            editor = kind.of_stored(stored, todays_presets=True)
            response = _page(request, editor, stored=stored, preset_changes=preset_changes(stored.definition))
        else:
            response = _page(request, opened_on(kind, start, request.GET.getlist("policy")))
    if token:
        add_never_cache_headers(response)
    return response


def _run(request: HttpRequest, editor: CompareEditor) -> Experiment | None:
    if editor.checked is None:
        return None
    user, token = user_of(request), request.POST.get("token", "")[:64]
    experiment = editor.checked.experiment
    origin = editor.start.origin_of(editor.written_scenario) if editor.start else NO_ORIGIN
    try:
        if request.POST["do"] == "audit":
            started = execution.submit(user, experiment, form_token=token, origin=origin, audit=True)
        else:
            started = editor.submit(editor.checked, user, token, origin)
    except SpecError as error:
        editor.refuse(error.problems)
        return None
    forms = request.session.get("forms", {}) | {token: str(started.pk)}
    request.session["forms"] = dict(list(forms.items())[-FORMS_REMEMBERED:])
    return started


def _as_rows(editor: CompareEditor) -> CompareEditor:
    """The ticked policies as rows to edit. If they cannot be made, the same form, which will say why."""
    if editor.mode == "rows" or (editor.mode == "matrix" and editor.shared.has_errors):
        return editor
    try:
        return with_rows(editor, editor.ticked_policies)
    except SpecError:
        is_ticked = editor.texts.getlist("library" if editor.mode == "library" else "orders")
        return editor if is_ticked else with_rows(editor, [])


def _policy_row(request: HttpRequest, editor: CompareEditor) -> HttpResponse:
    if (found := find_policy(request.POST.get("at", ""))) is None:
        raise Http404("There is no such policy.")
    return row_response(request, editor.rows, new_row(editor.rows, to_data(found.policy)))
