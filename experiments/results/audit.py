"""What an audit's page and report show."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from engine.auditing import Report
from engine.auditing.result import Finding
from engine.auditing.tables import Row, findings_table
from experiments.results.findings import Tag


class FindingView(NamedTuple):
    number: int
    finding: Finding
    row: Row
    tag: Tag


class AuditView:
    """`found` holds the keys that an audit adds to a result. It has a verdict only once it is done."""

    def __init__(self, found: Mapping[str, Any], verdicts: Sequence[Mapping[str, Any]]) -> None:
        self.report = Report.model_validate(found)
        text = verdicts[0]["text"] if verdicts else ""
        self.verdict = text.removesuffix(" ".join(self.report.warnings)).strip()  # The warnings stand apart.

    @property
    def is_of_capacity(self) -> bool:
        """Only that was asked, so its answer comes first."""
        return bool(self.report.capacity) and all(each.fault == "load" for each in self.report.findings)

    @property
    def tag(self) -> Tag:
        report = self.report
        unsafe = [each for each in report.findings if not each.is_safe]
        if report.no_fault and not report.no_fault.holds:
            return Tag("Breaks with no fault", "bad")
        if self.is_of_capacity:
            return Tag("Capacity", "accent")
        if any(each.is_required for each in unsafe):
            return Tag("Misses what it must survive", "bad")
        if unsafe:
            return Tag("Not safe", "bad")
        return Tag("Safe in a doubtful model", "warn") if report.warnings else Tag("Safe", "good")

    @cached_property
    def rows(self) -> list[FindingView]:
        findings = zip(self.report.findings, findings_table(self.report), strict=True)
        return [
            FindingView(number, each, row, Tag("safe", "good") if each.is_safe else Tag("not safe", "bad"))
            for number, (each, row) in enumerate(findings)
        ]

    @property
    def limits_after(self) -> list[FindingView]:
        """Those that the recommended changes move."""
        return [each for each in self.rows if each.finding.after and each.finding.after.survives != each.row.survives]
