"""What every chart is made of. Figures are dicts in Plotly's schema: its classes are slow to import and to fill."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

Trace = dict[str, Any]
Numbers = Sequence[float | None]

# Each stands out on both the light and the dark background.
PALETTE = (
    "#5b6cf0", "#e8830c", "#12a594", "#e5484d", "#a35bd6", "#2a9fd8",
    "#b5950a", "#e054a6", "#5fa532", "#a8795a", "#7c8798", "#0f7f9c",
)  # fmt: skip
_DASHES = ("solid", "dash", "dot")


@dataclass(frozen=True)
class Chart:
    """A Plotly figure, and the same figures as a table. Users' text in `data` and `layout` goes through `plain`."""

    title: str
    data: list[Trace]
    layout: dict[str, Any]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    height: int = 300
    link: str = ""  # A click on a point opens this address followed by the point's `customdata`.

    @property
    def figure(self) -> dict[str, Any]:
        return {"data": self.data, "layout": self.layout, "link": self.link}


def plain(text: str) -> str:
    """Text that Plotly shows as typed: it reads HTML and %{...} in labels."""
    return escape(text, quote=False).replace("%{", "%&#123;")


def shortened(name: str, most: int) -> str:
    """Cut in the middle: cells' names differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def line(name: str, x: Numbers, y: Numbers, index: int = 0, **more: Any) -> Trace:
    """The line of series number `index`. Dashes tell lines apart as well as colours do."""
    style = {"color": colour(index), "width": 2, "dash": _DASHES[(index + index // len(PALETTE)) % len(_DASHES)]}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plain(shortened(name, 48)),
        "legendgroup": str(index),
        "x": list(x),
        "y": list(y),
        **more,
        "line": style | more.get("line", {}),
    }


def band(x: Numbers, low: Numbers, high: Numbers, index: int = 0) -> Trace:
    """A shaded range in the colour of series number `index`."""
    points = [point for point in zip(x, low, high, strict=True) if None not in point]
    return {
        "type": "scatter",
        "mode": "none",
        "x": [point[0] for point in (*points, *reversed(points))],
        "y": [point[2] for point in points] + [point[1] for point in reversed(points)],
        "fill": "toself",
        "fillcolor": f"{colour(index)}30",
        "legendgroup": str(index),
        "showlegend": False,
        "hoverinfo": "skip",
    }


@dataclass(frozen=True)
class TimeScale:
    unit: str
    seconds: float

    def of(self, times: Iterable[float | None]) -> list[float | None]:
        return [None if time is None else float(f"{time / self.seconds:.6g}") for time in times]

    def axis(self, title: str) -> dict[str, Any]:
        return {"title": {"text": plain(title)}, "ticksuffix": f" {self.unit}" if self.unit.isalpha() else self.unit}


def time_scale(longest: float) -> TimeScale:
    """The unit in which an axis that reaches `longest` seconds reads best."""
    scales = (TimeScale("d", 86_400), TimeScale("h", 3600), TimeScale("min", 60), TimeScale("s", 1))
    return next((scale for scale in scales if longest >= 3 * scale.seconds), TimeScale("ms", 0.001))
