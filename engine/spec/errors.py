"""Mistakes in a spec, each with the key that it is about."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Protocol, TypeVar

KeyPath = tuple[str | int, ...]
MAX_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Problem:
    """Something wrong, or unwise, at one key. An empty path means the whole file."""

    path: KeyPath
    message: str

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


class SpecError(ValueError):
    """The input cannot be run. `problems` says where and why."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        hidden = len(self.problems) - MAX_PROBLEMS_SHOWN
        shown = [str(problem) for problem in self.problems[:MAX_PROBLEMS_SHOWN]]
        return "\n".join([*shown, f"... and {hidden:,} more"] if hidden > 0 else shown)


class FieldError(ValueError):
    """Raised by a validator of a whole table to blame one key in it."""

    def __init__(self, key: str | KeyPath, message: str) -> None:
        super().__init__(message)
        self.path: KeyPath = (key,) if isinstance(key, str) else key


def spec_error(path: KeyPath, message: str) -> SpecError:
    return SpecError([Problem(path, message)])


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `what`, and name the nearest that is."""
    known = list(dict.fromkeys(known))
    if not known:
        return f'unknown {what} "{name[:120]}": there is none'
    nearest = get_close_matches(name[:120].lower(), known, n=1, cutoff=0.6)
    if nearest:
        return f'unknown {what} "{name[:120]}"; did you mean "{nearest[0]}"?'
    nearest = get_close_matches(name[:120].lower(), known, n=len(known), cutoff=0)
    return f'unknown {what} "{name[:120]}"; the nearest are {", ".join(nearest[:12])}'


def unknown_keys(path: KeyPath, what: str, names: Iterable[str], known: Collection[str]) -> Iterator[Problem]:
    """Of the table at `path`. Only the first few are told their nearest name, since each search reads them all."""
    for number, name in enumerate(name for name in names if name not in known):
        message = unknown(what, name, known) if number < MAX_PROBLEMS_SHOWN else f'unknown {what} "{name[:120]}"'
        yield Problem((*path, name), message)


class _Named(Protocol):
    @property
    def name(self) -> str: ...


Rows = TypeVar("Rows", bound=Sequence[_Named])


def distinct_names(rows: Rows) -> Rows:
    seen = set()
    for index, row in enumerate(rows):
        if row.name in seen:
            raise FieldError((index, "name"), f'"{row.name}" is used twice; give each a name of its own')
        seen.add(row.name)
    return rows
