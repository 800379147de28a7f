"""A result as plain tables, followed by its verdicts."""

import shutil
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len

from engine import Experiment, Result
from engine.results.tables import conclusions, method, tables

WIDEST_TEXT = 110


def result_table(experiment: Experiment, result: Result) -> str:
    lines = [experiment.name, method(result.cells)]
    for table in tables(experiment, result):
        lines += ["", *aligned(table.rows), *wrapped(table.footnote)]
    lines.append("")
    for conclusion in conclusions(result):
        lines += [*wrapped(conclusion.text), *(line for note in conclusion.notes for line in wrapped(note, "- "))]
    return "\n".join(lines)


def aligned(rows: list[list[str]]) -> Iterator[str]:
    """The first and last columns are text; the others are figures, set to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for first, *middle, last in rows:
        figures = (" " * (width - cell_len(text)) + text for text, width in zip(middle, widths[1:], strict=False))
        yield "  ".join([first + " " * (widths[0] - cell_len(first)), *figures, last]).rstrip()


def wrapped(text: str, indent: str = "") -> list[str]:
    width = min(shutil.get_terminal_size((WIDEST_TEXT, 0)).columns, WIDEST_TEXT)
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=" " * len(indent))
