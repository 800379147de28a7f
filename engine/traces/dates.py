"""Dates with a time of day, as microseconds since 1970. One without a zone is taken as UTC."""

from itertools import product

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.numbers import tidy

LATEST_US = 7_258_118_400 * 10**6  # The year 2200. Beyond it, or before 1970, lie only placeholders for "never".
SAMPLE = 20
MAX_SHAPES = 200
_ISO = ("%+", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_DAYS = ("%Y-%m-%d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y")
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", " %H%M%S%.f")
_ORDERED = {"dmy": ("%d-%m-%y", "%d-%m-%Y"), "mdy": ("%m-%d-%y", "%m-%d-%Y")}
_SHORT_DATE = r"^(\d\d?)-(\d\d?)-(\d{4}|\d\d) "
_REWRITES = (
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"(\d)t(\d)|(\d)(?:,| @| at) +(\d)", "${1}${3} ${2}${4}"),
    (r"^(\w+)[/.](\w+)[/.](\d+)[ :]", "${1}-${2}-${3} "),
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (r"(\d)([ap]m)", "${1} ${2}"),
    (r" ?(z|utc|gmt)$", "+00"),
    (r" ?(?:utc|gmt)?([-+]\d\d(?::?\d\d)?)(?: [a-z]{3,5}|\[.*\])?$", "${1}"),
)


def _parsed(texts: pl.Series, layout: str) -> pl.Series:
    times = texts.str.to_datetime(layout, time_unit="us", strict=False, cache=False).to_physical()
    is_real = times.is_between(0, LATEST_US)
    return times if is_real.all() else times.set(~is_real, None)


def _by_layouts(texts: pl.Series, sample: pl.Series, layouts: list[str]) -> pl.Series:
    """Try on all the texts only the layouts that fit some of the sample."""
    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    for layout in layouts:
        if (fits := _parsed(sample, layout).is_not_null()).any():
            parsed = _parsed(texts, layout)
            times = parsed if times.null_count() == len(times) else times.zip_with(times.is_not_null(), parsed)
            if (sample := sample.filter(~fits)).is_empty():
                break
    return times


def read_dates(texts: pl.Series, order: str | None, shown: set[str]) -> pl.Series:
    """Null where a text is no date. `shown` gathers the order that the file's dates have had so far."""
    times = _by_layouts(texts, texts.drop_nulls().head(SAMPLE), list(_ISO))
    if times.null_count() == texts.null_count():
        return times
    places = (times.is_null() & texts.is_not_null()).arg_true()
    given = rest = tidy(texts.gather(places))
    for pattern, replacement in _REWRITES:
        rest = rest.str.replace_all(pattern, replacement)
    # A date that can have either order decides first, or 01-02-25 would be tried as a year.
    days = (*_ORDERED[order or _order_in(rest, given, shown)], *_DAYS)
    layouts = ["".join(parts) for parts in product(days, _CLOCKS, ("", "%#z"))]
    shapes = rest.str.replace_all(r"\d", "0").is_first_distinct()
    sample = pl.concat([rest.filter(shapes).head(MAX_SHAPES), rest.gather_every(len(rest) // SAMPLE + 1)])
    return times.scatter(places, _by_layouts(rest, sample.drop_nulls(), layouts))


def _order_in(texts: pl.Series, given: pl.Series, shown: set[str]) -> str:
    dates = texts.str.extract_groups(_SHORT_DATE).struct.unnest().drop_nulls().unique().cast(pl.Int32, strict=False)
    first, second, _ = dates.get_columns()
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        shown.add(order := "dmy" if day_first else "mdy")
        return order
    if len(shown) == 1:
        return next(iter(shown))
    example = given.filter(texts.str.contains(_SHORT_DATE)).head(1)
    # Only those who put the day first write dates with points.
    if (first == second).all() or example.str.contains(r"^\d+\.").all():
        return "dmy"
    raise spec_error(
        ("date_order",), f'"{example[0][:40]}" ({texts.name}) may have the day or the month first; say "dmy" or "mdy"'
    )
