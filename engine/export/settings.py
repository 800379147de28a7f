"""Settings in a system's own terms, and the differences between two sets of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from engine.export.text import printable, quoted

Kind = Literal["task", "queue", "pool", "app", "scaler"]


class Place(NamedTuple):
    """What a setting is put on."""

    kind: Kind
    name: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind} {quoted(self.name)}" if self.name else self.kind


class Setting(NamedTuple):
    value: Any  # As JSON has it. None unsets it.
    text: str  # As the system's own language has it.
    meaning: str = ""  # Shown in place of `text`, where that alone would mislead.
    is_wait: bool = False  # One of those that give the waits between attempts.
    if_unset: bool = False  # A value that the application has already must stay.
    adds: tuple[str, ...] = ()  # What a list that the application has already must gain.

    @property
    def shown(self) -> str:
        return printable(self.meaning or self.text)


Settings = dict[Place, dict[str, Setting]]


class Change(NamedTuple):
    place: Place
    key: str
    old: Setting | None  # None if the baseline does not tell.
    new: Setting

    @property
    def was(self) -> str:
        return f"was {self.old.shown}" if self.old else "not in the baseline"

    def to_data(self) -> dict[str, Any]:
        old = self.old and (self.old.meaning or self.old.value)
        row = {"on": self.place.kind, "name": self.place.name, "setting": self.key, "old": old, "new": self.new.value}
        provisos = {"if_unset": self.new.if_unset, "adds": list(self.new.adds)}
        return row | {key: value for key, value in provisos.items() if value}


def written(literal: Callable[[Any], str], values: dict[str, Any], is_wait: bool = False) -> dict[str, Setting]:
    return {key: Setting(value, literal(value), is_wait=is_wait) for key, value in values.items()}


def differences(before: Settings, after: Settings) -> Iterator[Change]:
    """A setting that `after` lacks has no effect there, and is left alone."""
    for place, settings in after.items():
        for key, new in settings.items():
            old = before.get(place, {}).get(key)
            if old.value != new.value if old else new.value is not None:
                yield Change(place, key, old, new)


def by_name(changes: Iterable[Change], kind: Kind) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {}
    for change in changes:
        if change.place.kind == kind:
            found.setdefault(change.place.name, []).append(change)
    return found
