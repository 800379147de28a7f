"""A result as tables of text and paragraphs, for the terminal and for Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from engine.planning.cells import short_keys, show_value
from engine.results.causes import LOSS_CAUSES
from engine.results.relevance import main_figures, type_figures
from engine.results.result import CellResult, Result, Verdict
from engine.results.showing import describe_check, show_estimate, show_figure, show_part, survivors
from engine.results.sweeps import MAX_ANSWERS
from engine.spec.experiment import Experiment
from engine.spec.goals import Figure, parse_figure
from engine.units import counted, listed, show_roughly

MAX_VERDICTS = 20
MAX_TYPE_ROWS = 60
SURVIVORS = "*"


@dataclass(frozen=True)
class Table:
    """The first and last columns are text, and the others figures. The first row has the headings."""

    rows: list[list[str]]
    footnote: str = ""


@dataclass(frozen=True)
class Conclusion:
    text: str
    notes: Sequence[str] = ()


def replications_text(cells: Sequence[CellResult]) -> str:
    fewest, most = min(cell.replications for cell in cells), max(cell.replications for cell in cells)
    return f"{fewest:,} to " * (fewest < most) + counted(most, "run")


def method(cells: Sequence[CellResult]) -> str:
    text = replications_text(cells)
    for name, joint in (("jobs", "of about"), ("workflows", "and")):
        counts = [count for cell in cells if (count := cell.metrics[name]) is not None]
        if any(counts):
            about = show_roughly(max(round(sum(counts) / len(counts)), 1))
            text += f" of 1 {name[:-1]}" if set(counts) == {1} else f" {joint} {about} {name}"
    if any(cell.replications > 1 for cell in cells):
        text += "; figures are means, and ± or a range is a 95% interval"
    return f"{text}."


def tables(experiment: Experiment, result: Result) -> Iterator[Table]:
    cells, marks = result.cells, standings(result)
    figures, objective = main_figures(experiment, cells), parse_figure(experiment.objective)
    rows = [["configuration", *(figure.label for figure in figures), ""]]
    for cell in cells:
        values = [_entry(cell, figure, figure == objective) for figure in figures]
        rows.append([cell.name, *values, ", ".join(_remarks(cell, marks.get(cell.name)))])
    yield _with_footnote(rows)
    yield from _by_type(experiment, cells)
    yield from _by_cause(cells)


def _entry(cell: CellResult, figure: Figure, with_margin: bool = False) -> str:
    text = show_figure(cell, figure, with_margin)
    if figure.metric.name == "lost" and not figure.window and (lost := cell.mean(figure) or 0) >= 1:
        share = show_part(lost, cell.mean(Figure.named("jobs", figure.job_type)) or 0)
        text += f" ({share})" * (share.endswith("%") and not with_margin)
    return text + SURVIVORS * (survivors(cell, figure) is not None and cell.mean(figure) is not None)


def _with_footnote(rows: list[list[str]]) -> Table:
    is_marked = any(text.endswith(SURVIVORS) for row in rows[1:] for text in row[2:-1] + row[1:2])
    note = f"{SURVIVORS} Leaves out the jobs that were lost, so it can look better than it is."
    return Table(rows, note * is_marked)


def _by_type(experiment: Experiment, cells: list[CellResult]) -> Iterator[Table]:
    names = list(dict.fromkeys(name for cell in cells for name in cell.by_type))
    if len(names) < 2:
        return
    if 2 * len(cells) > MAX_TYPE_ROWS:
        yield Table([], "--csv and --json have the figures of each job type.")
        return
    shown, metrics = names[: MAX_TYPE_ROWS // len(cells)], type_figures(experiment, cells)
    rows = [["job type", *(metric.label for metric in metrics), ""]]
    for name in shown:
        for cell in (each for each in cells if name in each.by_type):
            label = f"{name}: {cell.name}" if len(cells) > 1 else name
            rows.append([label, *(_entry(cell, Figure(metric, name)) for metric in metrics), ""])
    more = f"--csv and --json have {counted(len(names) - len(shown), 'more job type')}." * (len(shown) < len(names))
    table = _with_footnote(rows)
    yield Table(rows, f"{table.footnote} {more}".strip())


def _by_cause(cells: list[CellResult]) -> Iterator[Table]:
    causes, losing = [c for c in LOSS_CAUSES if any(c in cell.lost_by_cause for cell in cells)], []
    lost = Figure.named("lost")
    for cell in (each for each in cells if each.lost_by_cause):
        counts = (cell.lost_by_cause.get(cause, 0) for cause in causes)
        interval = cell.interval(lost)
        losing.append([cell.name, *(show_estimate(lost.metric, n, interval, cell.metrics["jobs"]) for n in counts), ""])
    if len(causes) > 1 and len(losing) <= MAX_TYPE_ROWS:
        yield Table([["jobs lost by cause", *(LOSS_CAUSES[cause][1] for cause in causes), ""], *losing])
    elif causes:
        yield Table([], f"The lost jobs {listed([LOSS_CAUSES[cause][0] for cause in causes], joint='or')}.")


def standings(result: Result) -> dict[str, str]:
    """A word for each cell that has one."""
    if len(result.verdicts) == len(result.cells):
        return {}
    marks: dict[str, str] = {}
    for verdict in result.verdicts:
        for word, names in (("ruled out", verdict.ruled_out), ("undecided", verdict.undecided), ("tied", verdict.tied)):
            marks |= dict.fromkeys(names, word)
        if verdict.leader:
            marks[verdict.leader] = "winner" if verdict.winner else "leader"
        if verdict.trade_off and verdict.leader:
            marks |= dict.fromkeys((verdict.leader, verdict.trade_off.rival), "trade-off")
    return marks


def _remarks(cell: CellResult, mark: str | None) -> Iterator[str]:
    unmet = [
        f"{'undecided on' if check.undecided else 'misses'} {check.requirement} ({describe_check(check)})"
        for check in cell.checks
        if not (check.met or cell.stopped)
    ]
    yield from unmet or filter(None, [mark])
    hidden = [check.worst_window for check in cell.checks if check.hides_bad_stretch and check.worst_window]
    if hidden and not any(check.missed for check in cell.checks):
        yield f"{'misses' if any(each.missed for each in hidden) else 'may miss'} in the worst window"
    if cell.overloaded:
        yield "overloaded"
    if cell.stopped:
        yield f"stopped early because {cell.why_stopped}"


def conclusions(result: Result) -> Iterator[Conclusion]:
    """A sweep's answers come first. Where no cell has a rival, verdicts would only say it again, a cell at a time."""
    yield from (Conclusion(answer.text) for answer in result.answers)
    verdicts = result.verdicts
    if result.answers and len(verdicts) == len(result.cells):
        return
    if result.answers and len(verdicts) > MAX_ANSWERS:
        yield Conclusion(f"--json also gives a verdict for each of the {len(verdicts):,} cases.")
        return
    yield from (Conclusion(_with_case(verdict), verdict.notes) for verdict in verdicts[:MAX_VERDICTS])
    if (hidden := len(verdicts) - MAX_VERDICTS) > 0:
        yield Conclusion(f"... and {counted(hidden, 'more verdict')}; --json gives them all.")


def _with_case(verdict: Verdict) -> str:
    labels = short_keys(list(verdict.values))
    case = ", ".join(f"{labels[key]}={show_value(value)}" for key, value in verdict.values.items())
    return f"With {case}: {verdict.text}" if case else verdict.text
