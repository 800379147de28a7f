"""Controls made from the spec's models, so that a new key needs no code here to be editable."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import JsonValue
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_jsonable_python

from engine.spec.autoscale import Autoscale
from engine.spec.layering import Layer
from engine.spec.parsing import to_data
from engine.spec.policy import QUEUE_ONLY_KEYS, Policy, QueueOverride, TypeOverride
from engine.spec.retry import JitterRange
from engine.spec.trace import UploadedTrace
from engine.spec.values import Spec, Unit
from experiments.builder.bound_controls import UNSET
from experiments.builder.containers import NamedRows, Rows, TableControl
from experiments.builder.controls import NONE, Box, Choice, Control, Kind, ListBox, Option
from experiments.builder.defaults import PolicyTable, ScalerTable
from experiments.builder.layout import Group, Hint, groups_of, hint_for, option_label
from experiments.builder.trace_picker import TracePicker

_Shape = tuple[Any, tuple[Any, ...]]  # A type, and what it is annotated with.
_INHERITS: dict[type[Spec], str] = {QueueOverride: "as the policy", TypeOverride: "as its queue"}
_TABLES: dict[type[Spec], type[TableControl]] = {Policy: PolicyTable, Autoscale: ScalerTable}


@cache
def table_for(model: type[Spec], inherits: str = "") -> TableControl:
    # Overrides go key by key, except that a jitter range replaces the policy's whole.
    inherits = "" if model is JitterRange else _INHERITS.get(model, inherits)
    controls = {
        field.alias or name: _field_control(model, field.alias or name, field, inherits)
        for name, field in model.model_fields.items()
        if name not in _tag(model)
    }
    kind = _TABLES.get(model, TableControl)
    table = kind(controls=controls, groups=groups_of(model, list(controls)), help=model.__doc__ or "")
    if model is TypeOverride:
        return table.without(*(f"{name}.{key}" for name, keys in QUEUE_ONLY_KEYS.items() for key in keys))
    return table


def _tag(model: type[Spec]) -> dict[str, str]:
    """The key, such as `dist`, whose one possible value tells this table from the other shapes."""
    return {
        name: choices[0]
        for name, field in model.model_fields.items()
        if _origin(field.annotation) is Literal and len(choices := get_args(field.annotation)) == 1
    }


def _field_control(model: type[Spec], key: str, field: FieldInfo, inherits: str) -> Control:
    default = UNSET if field.is_required() else _plain(field.get_default(call_default_factory=True))
    common = {"key": key, "label": field.title, "help": field.description, "default": default, "inherits": inherits}
    if (model, key) == (UploadedTrace, "id"):
        return TracePicker(kind="name", key=key, label=field.title or "")
    control = _control(list(_shapes(field.annotation, tuple(field.metadata))), common | {"hint": hint_for(model, key)})
    # Only in a layer is a name of "none" no name.
    if isinstance(control, Box) and control.kind == "name" and not issubclass(model, Layer):
        return replace(control, nullable=False)
    return control


def _plain(default: Any) -> Any:
    if isinstance(default, tuple):
        return [_plain(item) for item in default]
    return to_data(default) if isinstance(default, Spec) else to_jsonable_python(default)


def _origin(annotation: object) -> object:
    return get_origin(annotation)


def _shapes(annotation: Any, marks: tuple[Any, ...] = ()) -> Iterator[_Shape]:
    origin, arguments = _origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _shapes(arguments[0], (*marks, *arguments[1:]))
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _shapes(argument, marks)
    elif not any(type(mark) is SkipJsonSchema for mark in marks):  # What the API does not take, nor do the forms.
        yield annotation, marks


def _control(shapes: list[_Shape], common: dict[str, Any]) -> Control:
    """The control for a key that can have any of `shapes`. `common` holds what every control has."""
    nullable = any(annotation is NoneType for annotation, _ in shapes)
    shapes = [shape for shape in shapes if shape[0] is not NoneType]
    if kind := _kind(shapes):
        return Box(kind="paragraph" if common["hint"].paragraph else kind, nullable=nullable, **common)
    annotation = shapes[0][0]
    if len(shapes) > 1 or _origin(annotation) is Literal or annotation is bool or (nullable and _is_model(annotation)):
        return _choice(shapes, nullable, common)
    if _is_model(annotation):
        return replace(table_for(annotation, common["inherits"]), **common)
    if _origin(annotation) is dict:
        return _named_rows(get_args(annotation)[1], common)
    inner = list(_shapes(get_args(annotation)[0]))
    if (kind := _kind(inner)) and not common["hint"].row:
        return ListBox(kind=kind, **common)
    hint = common["hint"]
    return Rows(row=_control(inner, _bare(hint.row.capitalize(), replace(hint, row=""))), **common)


def _kind(shapes: list[_Shape]) -> Kind | None:
    """The kind of box that holds all of `shapes`, if one can."""
    types = {annotation for annotation, _ in shapes if _origin(annotation) is not Literal}
    if types in ({JsonValue}, {float, str}):
        return "any"
    if types == {str}:
        return "name"
    if types and types <= {int, float}:
        return next((mark.name for _, marks in shapes for mark in marks if isinstance(mark, Unit)), "number")
    return None


def _is_model(annotation: Any) -> bool:
    return _origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Spec)


def _bare(label: str, hint: Hint | None = None) -> dict[str, Any]:
    return {"key": "", "label": label, "help": "", "default": UNSET, "inherits": "", "hint": hint or Hint()}


def _choice(shapes: list[_Shape], nullable: bool, common: dict[str, Any]) -> Choice:
    key = common["key"]
    options = [Option("", common["inherits"].capitalize())] if common["inherits"] else []
    if nullable:
        options.append(Option(NONE, option_label(key, NONE), None))
    for shape in shapes:
        annotation = shape[0]
        if _origin(annotation) is Literal:
            options += [Option(word, option_label(key, word), word) for word in get_args(annotation)]
        elif annotation is bool:
            options += [Option("no", "No", False), Option("yes", "Yes", True)]
        elif _is_model(annotation):
            tag = _tag(annotation)
            word = next(iter(tag.values()), "table")
            table = table_for(annotation, common["inherits"])
            options.append(Option(word, option_label(key, word), control=table, tag=tag))
        else:
            default = UNSET if common["default"] is None else common["default"]
            own = {"label": common["hint"].plain, "help": "", "default": default, "inherits": ""}
            options.append(Option("plain", option_label(key, "plain"), control=_control([shape], common | own)))
    return Choice(options=tuple(options), **common)


def _named_rows(value_type: Any, common: dict[str, Any]) -> NamedRows:
    hint: Hint = common["hint"]
    key_label, value_label = hint.pair
    controls = {
        "key": Box(kind="name", label=key_label, hint=Hint(suggest=hint.suggest, wide=hint.wide)),
        "value": _control(list(_shapes(value_type)), _bare(value_label, Hint(wide=hint.wide)) | {"key": "value"}),
    }
    return NamedRows(row=TableControl(controls=controls, groups=(Group(("key", "value")),)), **common)
