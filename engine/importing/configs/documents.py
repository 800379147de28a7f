"""YAML and JSON as plain data, read so that a mistake names its file and key, and never shows a value."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from engine.spec.errors import SpecError, spec_error
from engine.spec.values import MAX_COUNT

MAX_YAML_MB, MAX_JSON_MB = 10, 100
MAX_DEPTH, MAX_VALUES = 100, 2_000_000
_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,15}(\.[0-9]{1,15})?\s*")
_BLANK = re.compile(r"\s*")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", text)


def as_name(text: str) -> str:
    """For a pool or a queue, with room left to tell two of one name apart. A star would mean any pool."""
    return " ".join(printable(text).replace("*", "?").split())[:100]


@dataclass(frozen=True)
class Unresolved:
    """A value that only the running system has."""

    why: str


@dataclass(frozen=True)
class Node:
    """A value and its place. A key that is missing or unresolved gives a node too, so lookups can be chained."""

    value: Any
    file: str
    path: str = ""

    def __getitem__(self, key: str) -> "Node":
        value = self.value if isinstance(self.value, Unresolved) else self.table.get(key)
        return Node(value, self.file, f"{self.path}.{key}" if self.path else key)

    def __bool__(self) -> bool:
        return self.value not in (None, "", [], {})

    def __str__(self) -> str:
        return f"{self.file}, {printable(self.path[:200])}" if self.path else self.file

    def named(self, path: str) -> "Node":
        return Node(self.value, self.file, path)

    def holding(self, value: Any) -> "Node":
        return Node(value, self.file, self.path)

    def error(self, message: str) -> SpecError:
        return spec_error((), f"{self}: {message}")

    @property
    def is_known(self) -> bool:
        return bool(self) and not isinstance(self.value, Unresolved)

    @property
    def table(self) -> dict[str, Any]:
        if self.is_known and not isinstance(self.value, dict):
            raise self.error("must be a table of keys")
        return self.value if self.is_known else {}

    @property
    def entries(self) -> list[tuple[str, "Node"]]:
        return [(key, self[key]) for key in self.table]

    @property
    def rows(self) -> list["Node"]:
        if self.is_known and not isinstance(self.value, list):
            raise self.error("must be a list")
        values = self.value if self.is_known else ()
        return [Node(value, self.file, f"{self.path}[{index}]") for index, value in enumerate(values)]

    @property
    def text(self) -> str:
        if self.is_known and isinstance(self.value, dict | list):
            raise self.error("must be text")
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return printable(str(self.value)) if self.is_known else ""

    @property
    def is_true(self) -> bool:
        return self.text.lower() == "true"

    @property
    def is_false(self) -> bool:
        return self.text.lower() == "false"

    @property
    def number(self) -> float | None:
        if not self.is_known:
            return None
        if not _NUMBER.fullmatch(self.text) or abs(number := float(self.text)) > MAX_COUNT:
            raise self.error(f"must be a number, up to {MAX_COUNT:,}")
        return int(number) if number == math.floor(number) else number

    def whole(self, least: int = 0) -> int | None:
        if (number := self.number) is not None and (not isinstance(number, int) or number < least):
            raise self.error(f"must be a whole number, at least {least}")
        return number

    @property
    def decoded(self) -> "Node":
        """Of a table that may be given as JSON in a string."""
        if not (self.is_known and isinstance(self.value, str)):
            return self
        try:
            return self.holding(json.loads(self.value))
        except (ValueError, RecursionError):
            raise self.error("must hold JSON") from None


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Numbers and dates stay text, since CloudFormation and Kubernetes give the same number either way."""

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> dict[str, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    def short_form(self, tag: str, node: yaml.Node) -> Any:
        """CloudFormation's `!Ref x` is `{Ref: x}`."""
        if isinstance(node, yaml.ScalarNode):
            value = self.construct_scalar(node)
        else:
            value = (self.construct_sequence if isinstance(node, yaml.SequenceNode) else self.construct_mapping)(node)
        return {tag if tag in ("Ref", "Condition") else f"Fn::{tag}": value}


_Loader.add_multi_constructor("!", _Loader.short_form)
for _tag in ("int", "float", "timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_scalar)


def is_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*["}]', text) is not None


def top_keys(head: str) -> set[str]:
    """The outermost keys in the start of a file, which may be cut off, or be neither JSON nor YAML."""
    if not is_json(head):
        return set(re.findall(r"^(:?[A-Za-z_]\w*):(?:\s|$)", head, re.MULTILINE))
    keys, depth, string = set(), 0, ""
    for token in re.findall(r'"(?:[^"\\]|\\.)*"?|[{}:]', head):
        if token == ":" and depth == 1:
            keys.add(string.strip('"'))
        depth += (token == "{") - (token == "}")
        if token == "}" and not depth:
            break
        string = token
    return keys


def _check_size(text: str, file: Node) -> None:
    """Before anything is built: a few aliases can stand for billions of values."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise file.error("an alias stands inside its own anchor")
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            count += sizes[event.anchor]
        if count > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise file.error(f"the limit is {MAX_VALUES:,} values, aliases included, nested {MAX_DEPTH} deep")


def _json_documents(text: str) -> Iterator[Any]:
    """Several, if the replies of several commands were appended to one file."""
    end = 0
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = json.JSONDecoder().raw_decode(text, start)
        yield from value if isinstance(value, list) else [value]


def parse_documents(text: str, name: str) -> list[Node]:
    file = Node(None, name)
    kind, limit = ("JSON", MAX_JSON_MB) if is_json(text) else ("YAML", MAX_YAML_MB)
    if len(text) > limit * 10**6:
        raise file.error(f"the limit for configuration in {kind} is {limit} MB; give only what concerns the workers")
    try:
        if kind == "YAML":
            _check_size(text, file)
        values = list(_json_documents(text) if kind == "JSON" else yaml.load_all(text, _Loader))
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        if isinstance(error, SpecError):
            raise
        if re.search(r"\{\{-?\s*(\.|\$|if |include |range |with |template |toYaml )", text):
            raise file.error(
                "this is a Helm template; give what `helm template` or `helm get manifest` prints"
            ) from None
        raise file.error(f"this is not valid {kind}{_place(error)}") from None
    return [Node(value, name) for value in values if value is not None]


def _place(error: Exception) -> str:
    """Without the line itself, which may hold a password."""
    if isinstance(error, json.JSONDecodeError):
        return f": {error.msg.removesuffix(' at')} at line {error.lineno}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = re.sub(r"\s*'[^' ]{2,}.*", "", error.problem or "")
        return f": {problem} at line {error.problem_mark.line + 1}"
    return ""
