"""A control with what was typed into it. A form is a tree of these, and templates draw the tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final

from engine.spec.errors import KeyPath, Problem

if TYPE_CHECKING:
    from experiments.builder.controls import Control

# The value of an empty box: the key is left out of the file. None is a value, which a queue can set over its policy's.
UNSET: Final[Any] = object()
MAX_ERRORS = 3


@dataclass(eq=False)
class BoundControl:
    control: "Control"
    name: str
    text: str = ""
    value: Any = UNSET
    children: list["BoundControl"] = field(default_factory=list)  # What is drawn inside it.
    parts: dict[str | int, "BoundControl"] = field(default_factory=dict)  # Its keys or row numbers in the file.
    chosen: "BoundControl | None" = None  # The child that stands for it, where it can take several shapes.
    errors: list[str] = field(default_factory=list)
    shown: bool = True

    def walk(self) -> Iterator["BoundControl"]:
        """This entry and all that are in use inside it."""
        yield self
        for child in self.children:
            if child.shown:
                yield from child.walk()

    def find(self, path: KeyPath) -> tuple["BoundControl", KeyPath]:
        """The innermost entry on the way to a key, and the rest of the way."""
        if self.chosen:
            return self.chosen.find(path)
        if path and path[0] in self.parts:
            return self.parts[path[0]].find(path[1:])
        return self, path

    def blame(self, problem: Problem) -> None:
        entry, rest = self.find(problem.path)
        message = entry.control.word(Problem(rest, problem.message))
        if message not in entry.errors:
            entry.errors.append(message)

    @property
    def is_set(self) -> bool:
        return self.value is not UNSET and (self.value != {} or self.chosen is not None)

    @property
    def has_errors(self) -> bool:
        return any(entry.errors for entry in self.walk())

    @property
    def typed(self) -> Iterator[tuple[str, str]]:
        """What its inputs would post, less the empty ones."""
        return (pair for entry in self.walk() for pair in entry.control.posted(entry))

    @property
    def last_part(self) -> str:
        """Its row's id or its key."""
        return self.name.rpartition(".")[2]

    @property
    def error(self) -> str:
        text = "; ".join(self.errors[:MAX_ERRORS])
        return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text

    @property
    def title(self) -> str:
        """A row's name, if it has one."""
        named = self.parts.get("name") or (self.parts.get("key") if "value" in self.parts else None)
        return named.text.strip() if named else ""
