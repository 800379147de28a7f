"""Fills the compare form's rows of policies: with a system's present settings, a change to them, or ticked policies."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import engine
from engine import SpecError
from engine.planning.cells import is_today
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from experiments.builder.catalogue import find_policy, unused_name
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.containers import append_row
from experiments.builder.controls import Texts
from experiments.builder.matrix import SHARED, shared_from
from experiments.builder.starters import A_CHANGE
from experiments.builder.starting_points import StartingPoint

Form = TypeVar("Form", bound=CompareEditor)


def opened_on(kind: type[Form], start: StartingPoint, library: Sequence[str] = ()) -> Form:
    """A system comes with its present settings, which are the baseline of whatever else is chosen."""
    editor = kind.filled(start.data, library).with_texts(start=start.reference)
    if start.origin.system_id:
        chosen = [found.policy for found in map(find_policy, library) if found]
        return with_rows(editor, chosen) if chosen else _offering_a_change(editor)
    return editor


def starting_from(typed: Form, start: StartingPoint) -> Form:
    """The form with another scenario. A system's present settings take the place of ticks, and of `today`."""
    name, before = typed.experiment.parts["name"].text, typed.start.data if typed.start else {}
    name = name if name and name != before.get("name") else start.data.get("name", "")
    plain = {"start": start.reference, "load": "", "experiment.name": name}
    editor = typed.replacing("scenario", start.data["scenario"], **plain)
    if not start.origin.system_id:
        return editor
    editor = without_offered_change(editor, *before.get("policies", ())[:1])
    rows = editor.rows.children if typed.mode == "rows" else []
    texts = Texts({name: [*values] for name, values in editor.texts.lists() if not name.startswith("shared.")})
    SHARED.write(shared_from(start.data["policies"][0]), "shared", texts)
    texts.setlist("orders", [])
    texts["mode"] = "rows"
    today = append_row(editor.rows, start.data["policies"][0], texts)
    texts.setlist(editor.rows.name, [today, *(row.last_part for row in rows if not is_today(row.title))])
    editor = type(editor)(texts)
    if typed.mode == "library":
        with suppress(SpecError):
            editor = with_rows(editor, [each for each in typed.ticked_policies if not is_today(each.name)])
    return _offering_a_change(editor)


def _offering_a_change(editor: Form) -> Form:
    """Where there is one policy, and so nothing to compare, a copy of it to edit."""
    if editor.varies_settings or editor.today is None or len(editor.rows.children) > 1:
        return editor
    return with_rows(editor, [editor.today.model_copy(update={"name": A_CHANGE})])


def without_offered_change(editor: Form, *originals: dict[str, Any]) -> Form:
    """Unless it differs from the first policy, and from the `originals` of which it may be a copy."""
    match editor.rows.children, editor.row_policies:
        case [first, _], [today, copy] if copy.name == A_CHANGE:
            sources = [today, *(engine.parse(Policy, each) for each in originals)]
            if copy.model_dump(exclude={"name"}) in [each.model_dump(exclude={"name"}) for each in sources]:
                return editor.with_texts(**{editor.rows.name: first.last_part})
    return editor


def with_rows(editor: Form, policies: Sequence[Policy]) -> Form:
    """The form with these policies among its rows, and no ticks. Rows that were typed stay as typed."""
    texts, rows = editor.texts.copy(), [row for row in editor.rows.children if row.is_set or row.has_errors]
    names, present = {row.title for row in rows}, [each.model_dump() for each in editor.row_policies]
    texts["mode"] = "rows"
    texts.setlist(editor.rows.name, [row.last_part for row in rows])
    for ticks in ("orders", "backoffs", "library"):
        texts.setlist(ticks, [])
    for policy in (each for each in policies if each.model_dump() not in present):
        names.add(name := unused_name(policy.name, names))
        append_row(editor.rows, to_data(policy) | {"name": name}, texts)
    return type(editor)(texts)
