"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from engine.metrics import METRICS
from engine.planning.cells import show_value
from engine.results.causes import LOSS_CAUSES
from engine.results.result import CellResult
from engine.spec.goals import Figure

# Few enough for a thousand job types to fit a spreadsheet's columns.
OF_TYPES = (
    *("jobs", "done", "lost", "latency_mean", "latency_p50", "latency_p95", "latency_p99", "latency_max"),
    *("wait_mean", "wait_p95", "wait_p99", "retries", "timeouts", "duplicates", "on_time"),
)


def as_text(name: str) -> str:
    """A spreadsheet runs a field that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def csv_field(name: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([as_text(name)])
    return text.getvalue()


def result_csv(cells: Iterable[CellResult]) -> str:
    """A row for each cell: its `vary` values, each metric with its 95% interval, and more. A null is an empty field."""
    cells = list(cells)
    keys = list(cells[0].values) if cells else []
    types = list(dict.fromkeys(name for cell in cells if len(cell.by_type) > 1 for name in cell.by_type))
    more = list(dict.fromkeys(each.of for cell in cells for each in cell.worst_windows))
    more += [Figure.named(metric, name) for name in types for metric in OF_TYPES]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    intervals = [f"{name}_{end}" for name in METRICS for end in ("low", "high")]
    writer.writerow(
        [
            *("cell", "policy", *keys, "overloaded", "stopped", *METRICS, *intervals),
            *("stop_reason", "replications", "requirements", *(f"lost_by_{cause}" for cause in LOSS_CAUSES)),
            *(as_text(figure.name) for figure in more),
        ]
    )
    for cell in cells:
        values = [cell.values[key] for key in keys]
        has_causes = bool(cell.lost_by_cause) or cell.metrics["lost"] == 0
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
                cell.replications or None,
                _standing(cell),
                *(cell.lost_by_cause.get(cause, 0.0) if has_causes else None for cause in LOSS_CAUSES),
                *map(cell.mean, more),
            ]
        )
    return text.getvalue()


def _standing(cell: CellResult) -> str | None:
    if not cell.meets_requirements:
        return "undecided" if cell.is_undecided else "missed"
    return "missed in the worst window" if cell.hides_bad_stretch else "met" if cell.checks else None
