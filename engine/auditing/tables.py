"""An audit's findings as rows of text, for the terminal, the page and Markdown."""

from typing import NamedTuple

from engine.auditing.result import AuditResult, Finding, Report
from engine.auditing.wording import capital
from engine.results.causes import about
from engine.results.markdown import as_text, grid

HEADINGS = ("Fault", "Safe", "Survives", "Should survive", "What breaks", "Recovery", "Remedy")


class Row(NamedTuple):
    fault: str
    safe: str
    survives: str
    aim: str
    breaks: str
    recovery: str
    remedy: str


def _recovery(finding: Finding) -> str:
    if finding.recovers is None:
        return "the fault lasts"
    if finding.never_recovers_at is not None and finding.never_recovers_at == finding.breaks_at:
        return "never"
    seconds = finding.recovery
    if finding.breaks == "lost" and finding.recovers and seconds is not None and seconds < 1:
        return "no backlog, but the jobs stay lost"
    took = "too long to measure" if seconds is None else about(seconds) if seconds >= 1 else "at once"
    return took if finding.recovers else f"{took}, but never from a larger one"


def findings_table(report: Report) -> list[Row]:
    return [
        Row(
            capital(each.title),
            "yes" if each.is_safe else "no",
            each.survives,
            each.should_survive,
            each.text if each.breaks_at else "No size that was tried breaks it.",
            _recovery(each),
            each.remedy.text if each.remedy else each.why_no_remedy or "",
        )
        for each in report.findings
    ]


def audit_markdown(name: str, result: AuditResult) -> str:
    blocks = [f"### {as_text(name)}: audit of {as_text(result.policy)}", as_text(result.verdicts[0].text)]
    if calm := result.no_fault:
        blocks.append(as_text(" ".join([calm.text, calm.remedy.text if calm.remedy else ""])))
    rows = [[*map(as_text, row)] for row in findings_table(result)]
    blocks.append(grid([[*HEADINGS], ["---"] * len(HEADINGS), *rows]) if rows else "")
    blocks.append(as_text(result.capacity.text) if result.capacity else "")
    blocks.append("\n".join(f"- {as_text(note)}" for note in result.notes))
    blocks.append(f"Simulated by QueueLab, in {result.runs:,} runs.")
    return "\n\n".join(filter(None, blocks)) + "\n"
