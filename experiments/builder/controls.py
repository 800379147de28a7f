"""The controls that hold one value: a box, a list in a box, and a choice.

A control writes plain data, as in the experiment file, to a form's texts, and reads the texts back as data. It checks
no value: the spec's models do.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from django.utils.datastructures import MultiValueDict

from engine.spec.errors import Problem
from experiments.builder import notation
from experiments.builder.bound_controls import UNSET, BoundControl
from experiments.builder.layout import Hint

Texts = MultiValueDict[str, Any]
Kind = Literal["time", "share", "rate", "number", "name", "paragraph", "any"]
NONE = "none"

_UNITS = {"time": "ms, s, m, h, d", "share": "% or 0–1", "rate": "/s, /min, /h"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Control(ABC):
    template: ClassVar[str]
    key: str = ""
    label: str = ""
    help: str = ""
    default: Any = UNSET  # UNSET if the key is required.
    inherits: str = ""  # Whose value it takes when left empty, instead of the default: "as the policy".
    hint: Hint = field(default_factory=Hint)
    term: tuple[str, str] | None = None  # The chosen queue system, and its own name for this key.

    @abstractmethod
    def write(self, value: Any, name: str, texts: Texts) -> int:
        """Put `value`, which is valid or UNSET, into `texts`. Returns how many inputs it takes to show."""

    @abstractmethod
    def read(self, name: str, texts: Texts) -> BoundControl: ...

    def holds(self, value: Any) -> bool:
        """Whether `value` has this control's shape."""
        return not isinstance(value, dict | list)

    def word(self, problem: Problem) -> str:
        """A problem as it reads beside this control. Its path is what lies inside."""
        return str(problem)

    def posted(self, entry: BoundControl) -> list[tuple[str, str]]:
        """What its own inputs post, apart from those of its children."""
        return [(entry.name, entry.text)] if entry.text else []

    def context(self, entry: BoundControl) -> dict[str, Any]:
        """What its template needs besides the entry."""
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class Box(Control):
    template = "box"
    kind: Kind
    nullable: bool = False

    def write(self, value: Any, name: str, texts: Texts) -> int:
        texts[name] = "" if value is UNSET else self.spell(value)
        return 1

    def read(self, name: str, texts: Texts) -> BoundControl:
        entry = BoundControl(self, name, texts.get(name) or "")
        text = entry.text.replace("\r\n", "\n") if self.kind == "paragraph" else entry.text.strip()
        try:
            entry.value = self.understand(text) if text else UNSET
        except ValueError as error:
            entry.errors.append(str(error))
        return entry

    def spell(self, value: Any) -> str:
        if self.kind == "any":
            return notation.write_any(value)
        if value is None:
            return NONE if self.nullable else ""
        if isinstance(value, str):
            return value
        writers = {"time": notation.write_time, "share": notation.write_share, "rate": notation.write_rate}
        return writers.get(self.kind, notation.write_number)(value)

    def understand(self, text: str) -> Any:
        if self.kind == "any":
            return notation.read_any(text)
        return None if self.nullable and self.kind != "name" and text.lower() == NONE else text

    @cached_property
    def unit(self) -> str:
        return self.hint.unit or _UNITS.get(self.kind, "")

    @cached_property
    def placeholder(self) -> str:
        if self.inherits:
            return self.inherits
        return self.hint.placeholder or ("" if self.default is UNSET else self.spell(self.default))


@dataclass(frozen=True, kw_only=True, eq=False)
class ListBox(Box):
    """A list of plain values in one box, with commas between them."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, list)

    def spell(self, value: Any) -> str:
        spell_item = notation.write_word if self.kind == "name" else super().spell
        return ", ".join(map(spell_item, value or ()))

    def understand(self, text: str) -> Any:
        if self.kind != "name":
            notation.check_commas(text)
        return [
            notation.read_any(item) if self.kind == "any" or item.startswith('"') else item
            for item in notation.split_list(text)
        ]

    def word(self, problem: Problem) -> str:
        place = problem.path[0] if problem.path else None
        return f"value {place + 1} {problem.message}" if isinstance(place, int) else str(problem)

    @cached_property
    def unit(self) -> str:
        return "separated by commas"


@dataclass(frozen=True)
class Option:
    """A fixed `value`, or a `control` for one shape of value. A table's `tag` says in the file which shape it is."""

    key: str
    label: str
    value: Any = UNSET
    control: Control | None = None
    tag: dict[str, str] = field(default_factory=dict)

    def holds(self, value: Any) -> bool:
        if self.control is None:
            return bool(self.value == value)
        if value is None or value is UNSET or not self.control.holds(value):
            return False
        return all(value.get(key) == choice for key, choice in self.tag.items())


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice(Control):
    """A select. Only the chosen option's control, if it has one, is shown."""

    template = "choice"
    options: tuple[Option, ...]

    def write(self, value: Any, name: str, texts: Texts) -> int:
        chosen = self._holding(value)
        texts[name] = chosen.key if chosen and value is not UNSET else ""
        return 1 + sum(
            option.control.write(value if option is chosen else UNSET, f"{name}:{option.key}", texts)
            for option in self.options
            if option.control
        )

    def read(self, name: str, texts: Texts) -> BoundControl:
        entry = BoundControl(self, name, texts.get(name) or "")
        chosen = self.chosen_in(entry)
        if entry.text and entry.text != chosen.key:
            entry.errors.append("must be one of the listed choices")
        entry.value = chosen.value if entry.text else UNSET
        for option in self.options:
            if option.control:
                entry.children.append(shape := option.control.read(f"{name}:{option.key}", texts))
                shape.shown = option is chosen
                if shape.shown:
                    entry.chosen, entry.value = shape, option.tag | shape.value if option.tag else shape.value
                    if shape.value is UNSET and not shape.errors and option is not self.usual:
                        shape.errors.append("is required")
                    if entry.value == {} and not entry.text and self.default is not UNSET:
                        entry.value = UNSET
        return entry

    def context(self, entry: BoundControl) -> dict[str, Any]:
        chosen = self.chosen_in(entry)
        # The usual option posts nothing, so that a key which was left out stays left out.
        posted = [
            (option, "" if option is self.usual and option.key != entry.text else option.key) for option in self.options
        ]
        shaped = [option for option in self.options if option.control]
        return {"options": posted, "chosen": chosen, "shapes": list(zip(shaped, entry.children, strict=True))}

    def chosen_in(self, entry: BoundControl) -> Option:
        return next((option for option in self.options if option.key == entry.text), self.usual)

    def _holding(self, value: Any) -> Option | None:
        return next((option for option in self.options if option.holds(value)), None)

    @cached_property
    def usual(self) -> Option:
        """What is selected while the key is left out."""
        return self._holding(UNSET) or self._holding(self.default) or self.options[0]

    @cached_property
    def has_shapes(self) -> bool:
        return any(option.control for option in self.options)

    @cached_property
    def has_help_below(self) -> bool:
        return self.has_shapes and not (self.is_switch or self.hint.inline)

    @cached_property
    def is_switch(self) -> bool:
        """A switch that is off posts nothing, so it cannot turn off what a preset has turned on."""
        return [option.key for option in self.options] == [NONE, "table"] and self.usual.control is None
