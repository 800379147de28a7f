"""Plain data to specs and back, with pydantic's errors put in the file's own terms."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from engine.spec.errors import FieldError, KeyPath, Problem, SpecError, unknown
from engine.spec.unions import is_shape
from engine.spec.values import Spec

Model = TypeVar("Model", bound=Spec)
MAX_PROBLEMS = 200

_NOT_A_TABLE = "must be a table of keys"
_NOT_A_LIST = "must be a list"
_MESSAGES = {
    "missing": "is required",
    "model_type": _NOT_A_TABLE,
    "dict_type": _NOT_A_TABLE,
    "tuple_type": _NOT_A_LIST,
    "list_type": _NOT_A_LIST,
    "too_short": "must not be empty",
}


def parse(model: type[Model], data: Any) -> Model:
    """Validate `data` as a `model`, or raise a SpecError that names each bad key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_url=False)[:MAX_PROBLEMS]
        # A list whose rows all fail is also reported as empty.
        causes = [detail for detail in details if detail["type"] != "too_short" or not detail["input"]]
        raise SpecError(_problem(model, detail) for detail in causes) from None
    except UnicodeEncodeError:
        raise SpecError([Problem((), "some text holds half of a character, such as \\ud800")]) from None


def to_data(spec: Spec) -> dict[str, Any]:
    """The keys that were set, as JSON-ready data that `parse` reads back as an equal spec."""
    return spec.model_dump(mode="json", exclude_unset=True)


def _problem(model: type[Spec], detail: ErrorDetails) -> Problem:
    path: KeyPath = tuple(part for part in detail["loc"] if not is_shape(part) and part != "[key]")
    context, given = detail.get("ctx", {}), detail["input"]
    match detail["type"]:
        case "extra_forbidden":
            key = str(detail["loc"][-1])
            return Problem(path, unknown("key", key, _keys_at(model, detail["loc"][:-1])))
        case "value_error":
            cause = context["error"]
            return Problem(path + cause.path if isinstance(cause, FieldError) else path, str(cause))
        case "bad_dist" | "bad_kind":
            return Problem((*path, detail["type"].removeprefix("bad_")), detail["msg"])
        case "union_tag_invalid":
            return Problem(path, _NOT_A_TABLE)
        case kind if kind in _MESSAGES:
            return Problem(path, _MESSAGES[kind])
    message = detail["msg"].replace("Input should", "must").replace("String should", "must")
    message = message.replace("Tuple should", "must").replace(" after validation", "").split(", unable to")[0]
    return Problem(path, f"{message}, not {given!r:.60}" if isinstance(given, str | int | float) else message)


def _types_in(annotation: Any) -> Iterator[type]:
    if get_origin(annotation) is None and isinstance(annotation, type):
        yield annotation
    for inner in get_args(annotation):
        yield from _types_in(inner)


def field_types(model: type[Spec], location: Sequence[str | int]) -> list[type]:
    """The types that the key at `location` can have. Row numbers and names on the way are passed over."""
    types: list[type] = [model]
    for part in map(str, location):
        fields = [each.model_fields[part] for each in types if issubclass(each, Spec) and part in each.model_fields]
        if fields:
            types = [found for field in fields for found in _types_in(field.annotation)]
        elif is_shape(part):
            types = [each for each in types if f"<{each.__name__.lower()}>" == part] or types
    return types


def _keys_at(model: type[Spec], location: KeyPath) -> list[str]:
    tables = [each for each in field_types(model, location) if issubclass(each, Spec)]
    return [field.alias or name for table in tables for name, field in table.model_fields.items()]
