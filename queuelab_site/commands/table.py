"""A result as a plain table, followed by its verdicts."""

import shutil
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len

from engine import CellResult, Plan, Result, Verdict
from engine.planning.cells import short_keys, show_value
from engine.planning.grid import Grid
from engine.results.relevance import HEADLINES, unused_metrics
from engine.results.sweeps import MAX_ANSWERS, SweepPoint, answers
from engine.spec.goals import Figure
from engine.tuning import TuningResult
from engine.units import counted, show_metric

USUAL = ("latency_p50", "latency_p95", "latency_p99", "lost", "retries", "throughput", "utilization")
MAX_VERDICTS_SHOWN = 20
WIDEST_TEXT = 110


def result_table(plan: Plan, result: Result) -> str:
    figures = [Figure.named(name) for name in USUAL]
    figures += [Figure.named("duplicates")] * any(cell.metrics["duplicates"] for cell in result.cells)
    unused = unused_metrics(plan.experiment, result.cells)
    figures += [Figure.named(name) for name in (*HEADLINES, "scalings") if name not in unused]
    figures = list(dict.fromkeys([*figures, plan.objective, *(each.figure for each in plan.requirements)]))
    marks = _marks(result)
    rows = [["cell", *(figure.label for figure in figures), ""]]
    for cell in result.cells:
        values = [_figure(cell, figure, with_margin=figure == plan.objective) for figure in figures]
        rows.append([cell.name, *values, ", ".join(_remarks(cell, marks.get(cell.name)))])
    summary = counted(plan.replications, "replication")
    for name, joint in (("jobs", "of about"), ("workflows", "and")):
        counts = [count for cell in result.cells if (count := cell.metrics[name]) is not None]
        if counts and name not in unused:
            summary += f" {joint} {counted(sum(counts) / len(counts), name.removesuffix('s'))}"
    if plan.replications > 1:
        summary += "; figures are means, and ± is a 95% interval"
    return "\n".join([plan.experiment.name, f"{summary}.", "", *aligned(rows), "", *_conclusions(plan, result)])


def _conclusions(plan: Plan, result: Result) -> Iterator[str]:
    """A sweep's answer comes first. Where no cell has a rival, verdicts would only say it again, a cell at a time."""
    swept = []
    if not isinstance(result, TuningResult):
        swept = answers(Grid(plan.experiment), dict(enumerate(map(SweepPoint.of, result.cells))))
    for answer in swept:
        yield from wrapped(answer)
    if swept and len(result.verdicts) == len(result.cells):
        return
    yield from [""] * bool(swept)
    if swept and len(result.verdicts) > MAX_ANSWERS:
        yield f"--json also gives a verdict for each of the {len(result.verdicts):,} cases."
        return
    for verdict in result.verdicts[:MAX_VERDICTS_SHOWN]:
        yield from _verdict_lines(verdict)
    if (hidden := len(result.verdicts) - MAX_VERDICTS_SHOWN) > 0:
        yield f"... and {counted(hidden, 'more verdict')}; --json gives them all."


def aligned(rows: list[list[str]]) -> Iterator[str]:
    """The first and last columns are text; the others are figures, set to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for first, *middle, last in rows:
        figures = (" " * (width - cell_len(text)) + text for text, width in zip(middle, widths[1:], strict=False))
        yield "  ".join([first + " " * (widths[0] - cell_len(first)), *figures, last]).rstrip()


def wrapped(text: str, indent: str = "") -> list[str]:
    width = min(shutil.get_terminal_size((WIDEST_TEXT, 0)).columns, WIDEST_TEXT)
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=" " * len(indent))


def _marks(result: Result) -> dict[str, str]:
    if len(result.verdicts) == len(result.cells):
        return {}
    marks: dict[str, str] = {}
    for verdict in result.verdicts:
        marks |= dict.fromkeys(verdict.ruled_out, "ruled out") | dict.fromkeys(verdict.tied, "tied")
        if verdict.leader:
            marks[verdict.leader] = "winner" if verdict.winner else "leader"
    return marks


def _remarks(cell: CellResult, mark: str | None) -> Iterator[str]:
    missed = [] if cell.stopped else [f"misses {check.requirement}" for check in cell.checks if not check.met]
    yield from missed or filter(None, [mark])
    if cell.overloaded:
        yield "overloaded"
    if cell.stopped:
        yield f"stopped early because {cell.why_stopped}"


def _figure(cell: CellResult, figure: Figure, with_margin: bool) -> str:
    metric = figure.metric
    mean = (cell.by_type[figure.job_type] if figure.job_type else cell.metrics)[metric.name]
    interval = cell.intervals[figure.name] if with_margin else None
    margin = max(interval[1] - mean, mean - interval[0]) if interval and mean is not None else 0
    return show_metric(metric, mean) + (f" ± {show_metric(metric, float(f'{margin:.2g}'))}" if margin else "")


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    labels = short_keys(list(verdict.values))
    scenario = ", ".join(f"{labels[key]}={show_value(value)}" for key, value in verdict.values.items())
    yield from wrapped(f"With {scenario}: {verdict.text}" if scenario else verdict.text)
    for note in verdict.notes:
        yield from wrapped(note, "- ")
