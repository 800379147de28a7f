"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from engine.metrics import METRICS
from engine.planning.cells import show_value
from engine.results.result import CellResult


def as_text(name: str) -> str:
    """A spreadsheet runs a field that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def csv_field(name: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([as_text(name)])
    return text.getvalue()


def result_csv(cells: Iterable[CellResult]) -> str:
    """A row for each cell: its `vary` values, then each metric with its 95% interval. A null is an empty field."""
    cells = list(cells)
    keys = list(cells[0].values) if cells else []
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    intervals = [f"{name}_{end}" for name in METRICS for end in ("low", "high")]
    writer.writerow(["cell", "policy", *keys, "overloaded", "stopped", *METRICS, *intervals, "stop_reason"])
    for cell in cells:
        values = [cell.values[key] for key in keys]
        writer.writerow(
            [
                as_text(cell.name),
                as_text(cell.policy),
                *(value if type(value) in (int, float) else as_text(show_value(value)) for value in values),
                show_value(cell.overloaded),
                cell.stopped,
                *(cell.metrics[name] for name in METRICS),
                *(end for name in METRICS for end in cell.intervals[name] or (None, None)),
                as_text(cell.why_stopped) if cell.stopped else None,
            ]
        )
    return text.getvalue()
