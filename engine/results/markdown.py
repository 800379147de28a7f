"""A result to paste into a pull request or a post-mortem: the answer, and then its tables."""

import re

from engine.results.result import Result
from engine.results.tables import conclusions, method, tables
from engine.spec.experiment import Experiment

MAX_ROWS = 100
# What could begin emphasis, code, a link, a tag, an entity, a formula or a table's next cell.
_ACTIVE = re.compile(r"[\\`*\[\]|~$]|<(?=\S)(?!=)|&(?=[#\w]+;)|(?<![^\W_])_|_(?![^\W_])|^[#>+=-]|(?<=^\d)[.)](?=\s)")
# An address, a mention or a reference to an issue becomes a link whatever is escaped, unless it is broken up.
_LINKED = re.compile(r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)")


def as_text(text: str) -> str:
    return _LINKED.sub("&#8203;", _ACTIVE.sub(r"\\\g<0>", " ".join(text.split())))


def grid(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(experiment: Experiment, result: Result) -> str:
    blocks = [f"### {as_text(experiment.name)}"]
    for conclusion in conclusions(result):
        blocks += [as_text(conclusion.text), "\n".join(f"- {as_text(note)}" for note in conclusion.notes)]
    for table in tables(experiment, result):
        if table.rows:
            has_remarks = any(row[-1] for row in table.rows)
            head, *rows = ([*map(as_text, row if has_remarks else row[:-1])] for row in table.rows[: MAX_ROWS + 1])
            rule = ["---", *["--:"] * (len(table.rows[0]) - 2), *["---"] * has_remarks]
            blocks.append(grid([head, rule, *rows]))
            blocks.append(
                f"The first {MAX_ROWS} of {len(table.rows) - 1:,} configurations." * (len(rows) < len(table.rows) - 1)
            )
        blocks.append(as_text(table.footnote))
    blocks.append(f"Simulated by QueueLab: {method(result.cells)}")
    return "\n\n".join(filter(None, blocks)) + "\n"
