"""What an audit's page and report show."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from engine import Experiment, SpecError
from engine.auditing import Report
from engine.auditing.result import Finding
from engine.auditing.subject import Subject
from engine.auditing.tables import Row, findings_table
from engine.explain.describe import describe_arrivals, describe_workers
from engine.planning.distributions import duration_quantile
from engine.units import counted, listed, show_range, show_rate, show_time
from experiments.results.findings import Tag


class FindingView(NamedTuple):
    number: int
    finding: Finding
    row: Row
    tag: Tag


class AuditView:
    """`found` holds the keys that an audit adds to a result. It has a verdict only once it is done."""

    def __init__(self, found: Mapping[str, Any], verdicts: Sequence[Mapping[str, Any]], experiment: Experiment) -> None:
        self.report, self._experiment = Report.model_validate(found), experiment
        text = verdicts[0]["text"] if verdicts else ""
        self.verdict = text.removesuffix(" ".join(self.report.warnings)).strip()  # The warnings stand apart.

    @cached_property
    def setup(self) -> str:
        """What was audited, so that a wrong figure shows. Empty if it could not be run today."""
        try:
            subject = Subject(self._experiment)
        except SpecError:
            return ""
        peak, cell = subject.peak, subject.cell.setup
        types = [peak.job_type(name) for name, rate in peak.rates.items() if rate]
        arrivals = f"{show_rate(sum(peak.rates.values()), 'job')} in the busiest hour"
        if peak.is_batch:
            arrivals = listed([*filter(None, map(describe_arrivals, types))])
        medians = [duration_quantile(each.duration, 0.5) for each in types]
        run_time = f"median run time {show_range(min(medians), max(medians))}"
        if len(types) > 1:
            run_time += f" across {counted(len(types), 'job type')}"
        elif (p95 := duration_quantile(types[0].duration, 0.95)) > medians[0]:
            run_time += f", p95 {show_time(p95)}"
        return f"{arrivals}; {run_time}; {describe_workers(cell.pools)}{', before autoscaling' * bool(cell.scalers)}."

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
