"""ERB without Ruby: the usual ways to read an environment variable with a default. All else stays unresolved."""

import re
from dataclasses import dataclass, field

from engine.importing.configs.documents import Unresolved
from engine.importing.configs.environment import UNSET, Environment

_TAG = re.compile(r"<%([=#-]?)((?:(?!<%|%>).)*?)-?%>", re.DOTALL)
_OPENS = re.compile(r"\s*(if|unless|case|while|for|begin)\b(?!.*\bend\s*$)|.*(\bdo|\{)\s*(\|[^|]*\|)?\s*$", re.DOTALL)
_CLOSES = re.compile(r"\s*(end\b|\})")
_VALUE_IN_LINE = re.compile(r"^([ \t]*(?:-|:?[\w.-]+:)[ \t]+)[^\s&#].*$", re.MULTILINE)
_PLACEHOLDER = re.compile(r"__erb(\d{1,9})__")
_TOKEN = re.compile(r"""'[^']*'|"[^"#]*"|\|\||\.?\w+|\S""")
_LONGEST_EXPRESSION = 300


class _NeedsRuby(Exception):
    pass


@dataclass
class _Expression:
    tokens: list[str]
    environment: Environment
    defaulted: list[str] = field(default_factory=list)  # The variables that were found unset.

    def take(self, *expected: str) -> bool:
        if found := tuple(self.tokens[: len(expected)]) == expected:
            del self.tokens[: len(expected)]
        return found

    def closed_by(self, bracket: str) -> str | None:
        value = self.either()
        if not self.take(bracket):
            raise _NeedsRuby
        return value

    def either(self) -> str | None:
        value = self.term()
        while self.take("||"):
            before = len(self.defaulted)
            other = self.term()
            if value is not None:
                del self.defaulted[before:]
            value = other if value is None else value
        return value

    def term(self) -> str | None:
        value = self.atom()
        while True:
            if self.take(".presence"):
                value = value if value and value.strip() else None
            elif self.take(".to_i"):
                value = digits[0] if (digits := re.match(r"\d+", value or "")) else "0"
            elif not self.take(".to_s"):
                return value

    def atom(self) -> str | None:
        if self.take("(") or self.take("Integer", "("):
            return self.closed_by(")")
        if self.take("ENV", "["):
            return self.variable(self.closed_by("]"))
        if self.take("ENV", ".fetch"):
            has_brackets = self.take("(")
            value = self.variable(self.atom())
            default = self.either() if self.take(",") else None
            if has_brackets and not self.take(")"):
                raise _NeedsRuby
            default = self.closed_by("}") if self.take("{") else default
            return default if value is None else value
        token = self.tokens.pop(0) if self.tokens else ""
        if not (token.isdecimal() or (len(token) > 1 and token[0] in "'\"")):
            raise _NeedsRuby
        return token.strip("'\"")

    def variable(self, name: str | None) -> str | None:
        if name not in self.environment.values:
            self.defaulted.append(name or "")
            return None
        if (value := self.environment.values[name or ""]) is None or UNSET in value:
            raise _NeedsRuby(f"{name} is set outside these files")
        return value


class Template:
    """`text` is the file with a placeholder for each expression, and for each value that Ruby may leave out."""

    def __init__(self, source: str) -> None:
        self._code = ["if"]  # Placeholder 0 never resolves.
        self.writes_lines = False  # Ruby prints whole lines of the file.
        parts, depth, end = [], 0, 0
        for tag in _TAG.finditer(source):
            parts.append(self._plain(source[end : tag.start()], depth))
            _, line_break, indent = source[end : tag.start()].rpartition("\n")
            begins_line, end = bool(line_break or not end) and not indent.strip(), tag.end()
            if tag[1] == "=" and begins_line:
                self.writes_lines = True
            elif tag[1] == "=":
                parts.append(f"__erb{0 if depth else len(self._code)}__")
                self._code.append(tag[2])
            elif tag[1] != "#" and len(tag[2]) <= _LONGEST_EXPRESSION:
                depth = max(depth + bool(_OPENS.match(tag[2])) - bool(_CLOSES.match(tag[2])), 0)
        self.text = "".join([*parts, source[end:]])

    @staticmethod
    def _plain(text: str, depth: int) -> str:
        return _VALUE_IN_LINE.sub(r"\1__erb0__", text) if depth else text

    def resolve(self, text: str, environment: Environment) -> tuple[str | Unresolved, list[str]]:
        """Text from the file with its expressions' values, and the variables whose defaults stand in it."""
        defaulted: list[str] = []

        def value(match: re.Match[str]) -> str:
            code = self._code[int(match[1])] if int(match[1]) < len(self._code) else ""
            expression = _Expression(_TOKEN.findall(code[:_LONGEST_EXPRESSION]), environment, defaulted)
            found = expression.either()
            if expression.tokens or len(code) > _LONGEST_EXPRESSION:
                raise _NeedsRuby
            if not found or (found == "0" and defaulted):
                raise _NeedsRuby(f"{defaulted[-1]} has no default" if defaulted else "it is empty")
            return found

        try:
            return _PLACEHOLDER.sub(value, text), defaulted
        except (_NeedsRuby, RecursionError) as error:
            why = error.args[0] if isinstance(error, _NeedsRuby) and error.args else "only Ruby can work it out"
            return Unresolved(why), []
