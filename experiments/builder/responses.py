"""The buttons that every editor has. Each posts the whole form, and says in `do` what it wants."""

from secrets import token_urlsafe
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.text import slugify

from engine import SpecError
from engine.files import MAX_FILE_BYTES, read_data
from engine.spec.values import Spec
from experiments.builder import summaries
from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import Rows, new_row
from experiments.builder.controls import Control
from experiments.builder.defaults import PolicyTable
from experiments.builder.editor import Editor
from experiments.builder.outages import idle_outage
from experiments.builder.presets import under_new_preset
from experiments.builder.suggestions import suggestions
from experiments.templatetags.builder import control
from experiments.traces.downloads import spec_file

MAX_REMARKS = 8


def respond(request: HttpRequest, editor: Editor[Any], **context: Any) -> HttpResponse:
    """Answer a shared button, or else show the page."""
    match request.POST.get("do"):
        case "preview":
            return render(request, "builder/preview.html", _preview(editor) | {"swapping": True})
        case "add" | "copy":
            return _row(request, editor)
        case "redraw":
            return HttpResponse(control(_entry_at(request, editor)))
        case "preset":
            return HttpResponse(control(under_new_preset(_entry_at(request, editor, PolicyTable), editor.texts)))
        case "join" if outage := idle_outage(editor.entries()):
            spared = "Clear the dependency of those that the outage spares."
            messages.success(request, f"Every job type now calls “{outage.dependency}”. {spared}")
            editor = type(editor)(outage.joined(editor.texts))
        case "import":
            editor, context["import_errors"] = _import(request, editor)
        case "export" if editor.checked and not editor.errors():
            return download(*editor.exported(editor.checked))
    return page(request, editor, **context)


def page(request: HttpRequest, editor: Editor[Any], **context: Any) -> HttpResponse:
    token = request.POST.get("token") or token_urlsafe(12)
    return render(
        request, editor.template, {"token": token, "too_large": _too_large(editor)} | _preview(editor) | context
    )


def _preview(editor: Editor[Any]) -> dict[str, Any]:
    preview = editor.preview(editor.checked) if editor.checked else {}
    errors, advice = editor.errors(), preview.get("advice", [])
    notes = {
        "errors": {error.input_name: error.message for error in errors},
        "sentences": preview.get("sentences", {}) | summaries.of_job_types(editor.entries()),
        "suggestions": suggestions(editor.entries()),
    }
    return preview | {
        "editor": editor,
        "notes": notes,
        "idle_outage": idle_outage(editor.entries()),
        "errors": errors[:MAX_REMARKS],
        "more_errors": len(errors[MAX_REMARKS:]),
        "advice": advice[:MAX_REMARKS],
        "more_advice": len(advice[MAX_REMARKS:]),
    }


def _row(request: HttpRequest, editor: Editor[Any]) -> HttpResponse:
    """A new row: a blank one for the list that `at` names, or a copy of the row that it names."""
    at = request.POST.get("at")
    for rows in editor.entries():
        if isinstance(rows.control, Rows):
            if rows.name == at:
                return row_response(request, rows, new_row(rows))
            if original := next((row for row in rows.children if row.name == at), None):
                return row_response(request, rows, rows.control.copy_of(original, editor.texts))
    raise BadRequest("The form has no such list of rows.")


def _entry_at(request: HttpRequest, editor: Editor[Any], kind: type[Control] = Control) -> BoundControl:
    for entry in editor.entries():
        if entry.name == request.POST.get("at") and isinstance(entry.control, kind):
            return entry
    raise BadRequest("The form has no such part.")


def row_response(request: HttpRequest, rows: BoundControl, row: BoundControl) -> HttpResponse:
    return render(request, "builder/controls/row.html", {"rows": rows, "row": row, "is_open": True})


def _import(request: HttpRequest, editor: Editor[Any]) -> tuple[Editor[Any], list[str]]:
    upload = request.FILES.get("file")
    if upload is None:
        return editor, ["Choose a TOML or JSON file."]
    try:
        filled, note = editor.imported(read_data(upload.read(MAX_FILE_BYTES + 1)))
    except SpecError as error:
        return editor, str(error).splitlines()
    if reason := _too_large(filled):
        return editor, [reason]
    messages.success(request, f"Filled the form from {upload.name}. {note}")
    return filled, []


def _too_large(editor: Editor[Any]) -> str:
    """Why this form could not be posted, if it could not."""
    most = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    texts = editor.texts
    # A browser sends each line break as two bytes.
    size = sum(len(name) + len(text.encode()) + text.count("\n") for name in texts for text in texts.getlist(name))
    if size < most:
        return ""
    return (
        f"As a form this takes {size / 1e6:.1f} MB, and the limit is {most / 1e6:.1f} MB. Run it with `queuelab run`."
    )


def download(name: str, spec: Spec) -> HttpResponse:
    return spec_file(spec, slugify(name) or "queuelab")
