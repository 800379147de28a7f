"""Figures as people read them."""

import math

from engine.metrics import Metric, Unit

_TIME_UNITS = ((86_400 * 730, 86_400 * 365, "years"), (172_800, 86_400, "d"), (7200, 3600, "h"), (120, 60, "min"))
RATE_UNITS = (("s", 1), ("min", 60), ("h", 3600), ("d", 86_400))
NOTHING = "–"


def show_number(value: float) -> str:
    """Three significant digits, but every whole digit."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 1e-4 else f"{float(f'{value:.2g}'):.12f}".rstrip("0").rstrip(".")


def unit_for(unit: Unit, value: float) -> tuple[float, str]:
    """The size of the unit in which to show the value, and the text that follows the number."""
    value = abs(value)
    if unit == "seconds":
        usual = (0.001, " ms") if 0 < value < 0.9995 else (1, " s")
        return next(((size, f" {name}") for start, size, name in _TIME_UNITS if value >= start), usual)
    if unit == "per_second" and 0 < value < 0.1:
        name, seconds = next((each for each in RATE_UNITS if value * each[1] >= 1), RATE_UNITS[-1])
        return 1 / seconds, f"/{name}"
    return {"per_second": (1, "/s"), "share": (0.01, "%")}.get(unit, (1, ""))


def _in_unit(unit: Unit, value: float) -> str:
    size, suffix = unit_for(unit, value)
    return show_number(value / size) + suffix


def show_time(seconds: float) -> str:
    return _in_unit("seconds", seconds)


def show_share(share: float) -> str:
    # 99.99% on time must not read as all of them.
    if 0.999 < share < 1:
        return f"{(1 - max(float(f'{1 - share:.1g}'), 1e-6)) * 100:.6g}%"
    return _in_unit("share", share)


def show_range(low: float, high: float) -> str:
    first, last = show_time(low), show_time(high)
    if first == last:
        return first
    number, unit = first.split()
    return f"{number}–{last}" if low == 0 or last.endswith(f" {unit}") else f"{first} – {last}"


def show_rate(rate: float, noun: str = "") -> str:
    """In the first unit that needs no rounding, as 100/min does not, or else in the first that makes it 1 or more."""
    counts = [(rate * seconds, unit) for unit, seconds in RATE_UNITS]
    large = [each for each in counts if each[0] > 0.9995] or [counts[-1 if rate else 0]]
    count, unit = next((each for each in large[:2] if math.isclose(each[0], float(f"{each[0]:.3g}"))), large[0])
    return f"{counted(round(count, 9), noun) if noun else show_number(count)}/{unit}"


def show_metric(metric: Metric, value: float | None) -> str:
    if value is None:
        return NOTHING
    if metric.unit == "per_second" and 0 < value * 86_400 < 1:
        return f"1 per {show_time(1 / value)}"
    if metric.unit == "money":
        return f"{value:,.2f}" if 0.1 <= abs(value) < 99.995 else show_number(value)
    return show_share(value) if metric.unit == "share" else _in_unit(metric.unit, value)


def show_roughly(count: float) -> str:
    """Two significant digits: "27,000", or "2.4 million"."""
    rounded = float(f"{count:.2g}")
    size, name = next((each for each in ((1e9, " billion"), (1e6, " million")) if rounded >= each[0]), (1, ""))
    return show_number(rounded / size) + name


def counted(count: float, noun: str) -> str:
    return f"{show_number(count)} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], most: int = 4, joint: str = "and") -> str:
    """Join names as a sentence does, giving a count for those past `most`."""
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
