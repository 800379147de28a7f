"""What the three editors share: checking a form, saying where it is wrong, and files in and out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from engine import Problem, SpecError
from engine.spec.errors import KeyPath
from engine.spec.values import Spec
from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import Rows
from experiments.builder.controls import Texts

Checked = TypeVar("Checked")


@dataclass(frozen=True)
class Remark:
    """An error or a piece of advice, with the input that it is about."""

    message: str
    input_name: str = ""
    place: str = ""


class Editor(ABC, Generic[Checked]):
    """A page's form, read from `texts`: what was posted, or what a spec was written as."""

    template: ClassVar[str]

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.general_errors: list[str] = []

    @property
    @abstractmethod
    def roots(self) -> list[BoundControl]:
        """The trees of entries that are in use."""

    @abstractmethod
    def _check(self) -> Checked:
        """Raises SpecError."""

    @abstractmethod
    def locate(self, path: KeyPath) -> tuple[BoundControl, KeyPath] | None:
        """The entry that a problem's path lies in, and the rest of the path."""

    @abstractmethod
    def preview(self, checked: Checked) -> dict[str, Any]:
        """The context of the panel beside the form."""

    @abstractmethod
    def exported(self, checked: Checked) -> tuple[str, Spec]:
        """A name for its file, and what the file holds."""

    @abstractmethod
    def imported(self, data: Any) -> tuple[Self, str]:
        """The form filled from a file's data, and a word on what was taken. Raises SpecError."""

    @cached_property
    def checked(self) -> Checked | None:
        """What the form means, or None after putting each error beside its input."""
        unreadable = {entry for entry in self.entries() if entry.errors}
        try:
            checked = self._check()
        except SpecError as error:
            self.refuse(error.problems, unreadable)
            return None
        return None if unreadable else checked

    def refuse(self, problems: Iterable[Problem], explained: Iterable[BoundControl] = ()) -> None:
        explained = set(explained)
        for problem in problems:
            match self.locate(problem.path):
                case None:
                    self.general_errors.append(str(problem))
                case entry, rest if entry not in explained:
                    entry.blame(Problem(rest, problem.message))

    def entries(self) -> Iterator[BoundControl]:
        return (entry for root in self.roots for entry in root.walk())

    def errors(self) -> list[Remark]:
        placed = [Remark(entry.error, entry.name, self.places[entry]) for entry in self.entries() if entry.errors]
        return [*map(Remark, self.general_errors), *placed]

    def remark(self, problem: Problem) -> Remark:
        entry, _ = self.locate(problem.path) or (None, ())
        return Remark(problem.message, entry.name, self.places.get(entry, "")) if entry else Remark(problem.message)

    @cached_property
    def places(self) -> dict[BoundControl, str]:
        """Where each entry is, in the page's own words: "Pool 2 › Workers"."""
        return {
            entry: " › ".join(trail) or entry.control.label for root in self.roots for entry, trail in _trails(root, ())
        }


def _trails(entry: BoundControl, trail: tuple[str, ...]) -> Iterator[tuple[BoundControl, tuple[str, ...]]]:
    yield entry, trail
    for number, child in enumerate(entry.children, start=1):
        if isinstance(entry.control, Rows):
            row = f"{entry.control.hint.row.capitalize()} {f'“{child.title}”' if child.title else number}"
            yield from _trails(child, (*trail[:-1], row))
        else:
            is_named = child.control.label and child is not entry.chosen and child.control.key != "scenario"
            yield from _trails(child, (*trail, child.control.label) if is_named else trail)
