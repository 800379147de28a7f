"""What a reader has chosen to see. It lives in the URL, and a value that makes no sense gives way to the default."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode


@dataclass(frozen=True)
class Choices:
    query: Mapping[str, str]

    def number(self, name: str, below: int) -> int | None:
        text = self.query.get(name, "")
        return int(text) if text.isdecimal() and len(text) < 10 and int(text) < below else None

    def among(self, name: str, options: Mapping[str, object], default: str | None = None) -> str:
        chosen = self.query.get(name, "")
        return chosen if chosen in options else next(iter(options)) if default is None else default

    def url(self, /, **changes: object) -> str:
        """This view with some choices changed, or dropped where they are None."""
        query = {name: self.query[name] for name in self.query} | changes
        return "?" + urlencode({name: value for name, value in query.items() if value is not None})

    @property
    def kept(self) -> str:
        """To end the address of another page, so that the way back finds this view as it was."""
        return self.url().removesuffix("?")

    def select(self, name: str, label: str, options: Mapping[str, str], default: str | None = None) -> "Select":
        kept = [(other, self.query[other]) for other in self.query if other != name]
        return Select(name, label, options, self.among(name, options, default), kept)


@dataclass(frozen=True)
class Select:
    name: str
    label: str
    options: Mapping[str, str]
    chosen: str
    kept: list[tuple[str, str]]  # The other choices, which changing this one must not lose.

    @property
    def choices(self) -> list[tuple[str, str]]:
        # In a template, `options.items` would find a job type that is called "items".
        return list(self.options.items())
