"""Numbers and durations, as programs print them and as people type them."""

import math

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.mapping import UNIT_OF_WORD

MICROSECONDS_IN = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "d": 8.64e10}
BLANKS = ["", "null", "none", "nil", "nan", "na", "n/a", "#n/a", "-", "\\n", "undefined"]
_CLOCK = r"^(?:(\d+)(?:-| days?,? |\.))?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$"
SHORT_CLOCK = r"^(\d+):([0-5]\d)([.,]\d+)?$"
_WITH_UNIT = r"^(.*\d) ?([a-zμ]+)$"
_UNITS = UNIT_OF_WORD | {"m": "min"}
_SIZE_OF_WORD = {word: MICROSECONDS_IN[unit] for word, unit in _UNITS.items()}
_SUM = "^p?{}$".format(
    "".join(
        rf"(?:(?<{unit}>\d+(?:\.\d+)?) ?(?:{'|'.join(word for word in _UNITS if _UNITS[word] == unit)}),? ?)?t?"
        for unit in ("d", "h", "min", "s", "ms")
    )
)


def tidy(texts: pl.Series) -> pl.Series:
    """In lower case and plain characters, and null where there is no value."""
    texts = texts.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return texts.set(texts.is_in(BLANKS), None) if len(texts) else texts


def _written_with(decimal: str, thousands: str) -> str:
    return rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)([{decimal}]\d*)?(e[-+]?\d+)?$"


_PATTERNS = {"point": _written_with(".", ","), "comma": _written_with(",", ".")}


class Numbers:
    """Reads the numbers of one file. `decimal` is the user's word, and `usual` what the file's syntax suggests."""

    def __init__(self, decimal: str | None, usual: str | None) -> None:
        self._decimal, self._usual = decimal, usual
        self.marks: dict[str, str] = {}  # By column: the one that its values have shown.

    def plain(self, texts: pl.Series) -> pl.Series:
        """Null where a text is no finite number."""
        numbers = texts.cast(pl.Float64, strict=False)
        has_commas = (self._decimal or self.marks.get(texts.name)) == "comma" and texts.dtype == pl.String
        if has_commas or numbers.null_count() > texts.null_count():
            if has_commas or texts.str.contains(",", literal=True).any():
                numbers = self._typed(tidy(texts))
            else:
                rest = (numbers.is_null() & texts.is_not_null()).arg_true()
                numbers = numbers.scatter(rest, self._typed(tidy(texts.gather(rest))))
        return numbers if math.isfinite(numbers.sum()) else numbers.set(~numbers.is_finite(), None)

    def _typed(self, texts: pl.Series) -> pl.Series:
        decimal = self._decimal or self.marks.get(texts.name) or self._mark_in(texts)
        digits = texts.str.replace_all("[, ']" if decimal == "point" else "[. ']", "").str.replace(",", ".")
        return digits.cast(pl.Float64, strict=False).set(~texts.str.contains(_PATTERNS[decimal]), None)

    def _mark_in(self, texts: pl.Series) -> str:
        point, comma = (texts.str.contains(pattern) for pattern in _PATTERNS.values())
        for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if for_point != for_comma:
            return self.marks.setdefault(texts.name, "point" if for_point > for_comma else "comma")
        doubtful = texts.filter(comma & texts.str.contains(",", literal=True))
        if len(doubtful) and not self._usual:
            raise spec_error(
                ("decimal",),
                f'the comma in "{doubtful[0][:40]}" ({texts.name}) may mark decimals or thousands; '
                'say which the decimal mark is: "comma" or "point"',
            )
        return self._usual if len(doubtful) and self._usual else "point"

    def with_units(self, texts: pl.Series, short: str = "min") -> pl.Series:
        """Microseconds, of the texts that carry their own unit: "250 ms", "1h 30m", "PT90S" or "01:30:00".

        "01:30" ends in the unit `short`, unless it has a fraction, which only seconds have.
        """
        texts = tidy(texts)
        if texts.str.contains(SHORT_CLOCK).any():
            texts = texts.str.replace(r"^(\d+):([0-5]\d[.,]\d+)$", "${1}m${2}s")
            texts = texts.str.replace(SHORT_CLOCK, "${1}m${2}s" if short == "s" else "${1}h${2}m")
        parts = texts.str.replace(",", ".").str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
        days, hours, minutes, seconds = parts.get_columns()
        found = (((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds) * 1e6
        if found.null_count() == texts.null_count():
            return found
        sizes = texts.str.extract(_WITH_UNIT, 2).replace_strict(_SIZE_OF_WORD, default=None, return_dtype=pl.Float64)
        found = found.zip_with(found.is_not_null(), self.plain(texts.str.extract(_WITH_UNIT, 1)) * sizes)
        if found.null_count() == texts.null_count():
            return found
        parts = texts.str.replace(r"(\d),(\d)", "${1}.${2}").str.extract_groups(_SUM).struct.unnest().cast(pl.Float64)
        amounts = [pl.col(unit) * MICROSECONDS_IN[unit] for unit in parts.columns]
        summed = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal(amounts))
        return found.zip_with(found.is_not_null(), parts.select(summed).to_series())
