"""The controls that hold others: a table of keys, rows, and rows that each have a name."""

from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any, Self

from engine.files import read_data
from engine.planning.cells import is_today
from engine.spec.errors import SpecError
from experiments.builder.bound_controls import UNSET, BoundControl
from experiments.builder.controls import Choice, Control, Texts
from experiments.builder.layout import Group
from experiments.builder.notation import write_rows
from experiments.builder.starters import A_CHANGE

# Past either, rows are edited as text: a page of them would be slow to draw and too large to post.
MAX_ROWS = 60
MAX_INPUTS = 4000
MAX_DRAWN = 4  # In a longer list, a folded row is drawn when it is opened.


@dataclass(frozen=True)
class Section:
    group: Group
    entries: list[BoundControl]

    @property
    def is_set(self) -> bool:
        return any(entry.is_set for entry in self.entries)

    @property
    def is_open(self) -> bool:
        return (self.is_set and not self.group.stays_folded) or any(entry.has_errors for entry in self.entries)


@dataclass(frozen=True, kw_only=True, eq=False)
class TableControl(Control):
    template = "table"
    controls: dict[str, Control]
    groups: tuple[Group, ...]

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict)

    def write(self, value: Any, name: str, texts: Texts) -> int:
        table = {} if value is UNSET else value
        return sum(each.write(table.get(key, UNSET), f"{name}.{key}", texts) for key, each in self.controls.items())

    def read(self, name: str, texts: Texts) -> BoundControl:
        parts: dict[str | int, BoundControl] = {
            key: control.read(f"{name}.{key}", texts) for key, control in self.controls.items()
        }
        for part in parts.values():
            if (condition := part.control.hint.only_with) and not (part.text or part.errors):
                deciding = parts.get(condition.key)
                if deciding and isinstance(deciding.control, Choice):
                    part.shown = deciding.control.chosen_in(deciding).key in ("", *condition.choices)
        value = {
            key: part.value
            for key, part in parts.items()
            if part.is_set or (part.value is not UNSET and part.control.default is UNSET)
        }
        return BoundControl(self, name, value=value, children=list(parts.values()), parts=parts)

    def context(self, entry: BoundControl) -> dict[str, Any]:
        found = [
            Section(group, [entry.parts[key] for key in group.keys if key in entry.parts]) for group in self.groups
        ]
        return {"sections": [each for each in found if each.entries and (each.is_open or not each.group.only_if_set)]}

    @property
    def has_folds(self) -> bool:
        return any(group.fold and group.keys for group in self.groups)

    def without(self, *keys: str) -> Self:
        """This table less some keys, which may be dotted."""
        controls = {key: control for key, control in self.controls.items() if key not in keys}
        for key, control in controls.items():
            inner = [each.removeprefix(f"{key}.") for each in keys if each.startswith(f"{key}.")]
            if inner and isinstance(control, TableControl):
                controls[key] = control.without(*inner)
        return replace(self, controls=controls)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows(Control):
    """A list. Each row posts its id under the list's name, so rows come and go without renaming any input."""

    template = "rows"
    row: Control

    def holds(self, value: Any) -> bool:
        return isinstance(value, list)

    def write(self, value: Any, name: str, texts: Texts) -> int:
        rows = self._as_rows(self._shown(value))
        if len(rows) <= MAX_ROWS:
            written = Texts({name: [str(index) for index in range(len(rows))]})
            inputs = sum(1 + self.row.write(row, f"{name}.{index}", written) for index, row in enumerate(rows))
            if inputs <= MAX_INPUTS:
                texts.update(written)
                return inputs
        texts[f"{name}:text"] = write_rows(self.key, value)
        return 1

    def read(self, name: str, texts: Texts) -> BoundControl:
        entry = BoundControl(self, name, texts.get(f"{name}:text") or "")
        if entry.text.strip():
            self._read_text(entry)
        else:
            entry.text = ""
            entry.children = [self.row.read(f"{name}.{row}", texts) for row in dict.fromkeys(texts.getlist(name))]
            rows = self._gather(entry)
            # Removing the last pool is a mistake, not a request for the default one.
            entry.value = rows if rows or self._shown(UNSET) else UNSET
        return entry

    def posted(self, entry: BoundControl) -> list[tuple[str, str]]:
        if entry.text:
            return [(f"{entry.name}:text", entry.text)]
        return [(entry.name, row.last_part) for row in entry.children]

    def context(self, entry: BoundControl) -> dict[str, Any]:
        """Of rows that fold, those are open that are wrong, or are there to be edited."""
        rows = entry.children

        def is_open(row: BoundControl) -> bool:
            return row.title == A_CHANGE or (len(rows) == 1 and not is_today(row.title)) or row.has_errors

        shown = [(row, self.hint.long and is_open(row)) for row in rows]
        return {"shown_rows": shown, "is_long_list": len(rows) > MAX_DRAWN}

    def copy_of(self, row: BoundControl, texts: Texts) -> BoundControl:
        """A new row with all that is typed in `row`, right or wrong."""
        old, new = row.name, f"{row.name.rpartition('.')[0]}.{token_hex(4)}"
        copied = Texts(
            {new + name[len(old) :]: [*typed] for name, typed in texts.lists() if name.startswith(f"{old}.")}
        )
        if row.title and "name" in row.parts:
            copied[f"{new}.name"] = f"{row.title} copy"
        return self.row.read(new, copied)

    def _shown(self, value: Any) -> Any:
        return next((each for each in (value, self.default) if each is not UNSET), None) or ()

    def _as_rows(self, value: Any) -> list[Any]:
        return list(value)

    def _gather(self, entry: BoundControl) -> Any:
        filled = [row for row in entry.children if row.value is not UNSET]
        entry.parts = dict(enumerate(filled))
        return [row.value for row in filled]

    def _read_text(self, entry: BoundControl) -> None:
        try:
            data = read_data(entry.text.encode())
        except SpecError as error:
            entry.errors.append(str(error).replace("the file", "this", 1))
            return
        if list(data) == [self.key]:
            entry.value = data[self.key]
        else:
            entry.errors.append(f'must hold the key "{self.key}" and no other')


@dataclass(frozen=True, kw_only=True, eq=False)
class NamedRows(Rows):
    """A table whose keys the user chooses. Its `row` is a table of "key" and "value"."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict)

    def _as_rows(self, value: Any) -> list[Any]:
        return [{"key": key, "value": inner} for key, inner in dict(value).items()]

    def _gather(self, entry: BoundControl) -> Any:
        for row in entry.children:
            key, value = row.parts["key"], row.parts["value"]
            if key.value in entry.parts:
                key.errors.append(f'"{key.value}" is given twice')
            elif key.is_set and value.value is not UNSET:
                entry.parts[key.value] = value
            elif (key.is_set or value.is_set) and not row.has_errors:
                (value.chosen or value if key.is_set else key).errors.append("is required")
        return {key: value.value for key, value in entry.parts.items()}


def append_row(rows: BoundControl, value: Any, texts: Texts) -> str:
    """Writes one more row of that list into `texts`, and gives its id."""
    assert isinstance(rows.control, Rows)
    texts.appendlist(rows.name, row := token_hex(4))
    rows.control.row.write(value, f"{rows.name}.{row}", texts)
    return row


def new_row(rows: BoundControl, value: Any = UNSET) -> BoundControl:
    assert isinstance(rows.control, Rows)
    return rows.control.row.read(f"{rows.name}.{append_row(rows, value, texts := Texts())}", texts)
