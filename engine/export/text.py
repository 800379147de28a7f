"""Names and numbers as they are written into a configuration."""

import json
from collections.abc import Iterable
from typing import Any

from engine.planning.cells import show_value
from engine.spec.values import Spec


def quoted(name: str) -> str:
    """A user's name inside a comment."""
    return printable(json.dumps(name, ensure_ascii=False))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float) -> str:
    return f"{value:.15g}"


def plain(value: float) -> float:
    """With no fraction if it is whole."""
    return int(value) if value % 1 == 0 else float(number(value))


def indented(lines: Iterable[str], spaces: int) -> str:
    return "\n".join(" " * spaces + line if line else "" for line in lines)


def shown(value: Any) -> str:
    """A key's value inside a comment, much as an experiment file has it."""
    if isinstance(value, Spec):
        value = value.model_dump(exclude_none=True)
    if value is None or value == {}:
        return "none"
    if isinstance(value, dict):
        pairs = (f"{key if key.isidentifier() else quoted(key)} = {shown(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    return quoted(value) if isinstance(value, str) else show_value(value)
