"""What `import` prints: the trace, what was found in it, each value's origin, the unknowns and the backtest."""

from collections.abc import Iterator, Sequence
from typing import Any

from engine.importing.backtest import Backtest, Course
from engine.importing.imported import Summary
from engine.importing.model import Inputs, Model
from engine.importing.wording import events_of, origins_by_source, show_range
from engine.metrics import METRICS
from engine.results.trust import describe_misses, show_value
from engine.spec.evidence import Evidence
from engine.spec.parsing import parse
from engine.traces.report import Report
from engine.units import NOTHING, counted, show_number, show_share, show_time
from queuelab_site.commands.table import aligned, wrapped

SKIPPED_ROWS_SHOWN = 10
MAX_LINES = 40
CHART_WIDTH = 60
_BARS = " ▁▂▃▄▅▆▇█"
_COLUMNS = ("jobs", "lost", "wait_p95", "latency_p50", "latency_p95")


def flag(option: object) -> str:
    return f"--{option}".replace("_", "-")


def as_data(inputs: Inputs, model: Model) -> dict[str, Any]:
    found = model.assembled
    summary = Summary.of(found.experiment, found.origins, found.unknowns, model.backtest)
    return (inputs.report.model_dump(mode="json") if inputs.report else {}) | summary.model_dump(mode="json")


def as_text(inputs: Inputs, model: Model) -> str:
    unknowns = [f"{each.what} {each.remedy}".strip() for each in model.assembled.unknowns]
    sections = {
        "": _summary(inputs.report) if inputs.report else [],
        "Found": _items(events_of(model.assembled.experiment)),
        "Where each value came from": _items(
            [f"{source}: {keys}" for source, keys in origins_by_source(model.assembled.origins)]
        ),
        "Not known": _items(unknowns),
        "Backtest": [*_backtest(model.backtest), *wrapped(model.backtest.conclusion)],
    }
    return "\n\n".join("\n".join([title] * bool(title) + lines) for title, lines in sections.items() if lines)


def _items(texts: Sequence[str]) -> list[str]:
    more = [f"and {len(texts) - MAX_LINES:,} more, which --json lists"] * (len(texts) > MAX_LINES)
    return [line for text in (*texts[:MAX_LINES], *more) for line in wrapped(text, "- ")]


def _summary(report: Report) -> list[str]:
    durations = "none"
    if report.duration_mean is not None and report.duration_p95 is not None:
        durations = f"mean {show_time(report.duration_mean)}, p95 {show_time(report.duration_p95)}"
    rows = {
        "Format": report.format,
        "Columns": ", ".join(f"{role} = {' or '.join(names)}" for role, names in report.columns.items()),
        "Jobs": f"{report.jobs:,} of {counted(report.job_types, 'type')}, over {show_time(report.span)}",
        "Durations": durations,
        "Failed": f"{report.failed:,} ({show_share(report.failed / report.jobs)}); "
        f"{counted(report.failed_attempts, 'failed attempt')}",
        "Skipped": counted(report.skipped, "row"),
    }
    return [f"{label:<10} {text}" for label, text in rows.items()]


def _backtest(backtest: Backtest) -> Iterator[str]:
    """The main figures, and any other that misses."""
    has_main = any(row.metric in _COLUMNS[1:] for row in backtest.rows)
    shown = [row for row in backtest.rows if row.metric in _COLUMNS or not row.matches or not has_main]
    table, last = [["Job type", "Figure", "Recorded", "Simulated", "Range of runs", ""]], None
    for row in shown[: 5 * MAX_LINES]:
        simulated = NOTHING if row.simulated is None else show_value(row.metric, row.simulated)
        figures = show_value(row.metric, row.recorded), simulated, show_range(row)
        table.append([row.type * (row.type != last), METRICS[row.metric].label, *figures, "MISS" * (not row.matches)])
        last = row.type
    if shown:
        yield from (*aligned(table), "")
    for course in backtest.courses[:1]:
        yield from (*_chart(course), "")


def _chart(course: Course) -> Iterator[str]:
    step = -(-len(course.times) // CHART_WIDTH)
    rows = {
        label: [max(values[first : first + step]) for first in range(0, len(values), step)]
        for label, values in (("recorded", course.recorded), ("simulated", course.simulated))
    }
    top = max(map(max, rows.values()))
    yield f"{course.label}, up to {show_number(top)}, until {show_time(course.times[-1])}:"
    for label, values in rows.items():
        yield f"{label:<10} {''.join(_BARS[round(each / (top or 1) * (len(_BARS) - 1))] for each in values)}".rstrip()


def remarks(inputs: Inputs, model: Model, fit: dict[str, Any] | None) -> Iterator[str]:
    if report := inputs.report:
        shown = report.skipped_rows[:SKIPPED_ROWS_SHOWN]
        yield from (f"Skipped: {report.line_word} {row.line:,} {row.reason}" for row in shown)
        if hidden := report.skipped - len(shown):
            yield f"Skipped: {counted(hidden, 'more row')}"
        yield from (f"Note: {note.message}{note.option and f' ({flag(note.option)})'}" for note in report.notes)
    if fit and model.fitted:
        yield from (f"Note: {note}" for note in model.fitted.notes[1:])
        if misses := parse(Evidence, fit["scenario"]["evidence"]).misses:
            yield f"Note: That backtest is the replay's. The fit misses the real {describe_misses(misses)}."
