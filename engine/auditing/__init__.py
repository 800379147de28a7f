"""Finds the smallest faults that break a set-up, and their remedies. `audit(engine.load(path))` gives the result."""

from collections.abc import Callable

from engine.auditing.auditor import Auditor
from engine.auditing.result import AuditResult, Report
from engine.auditing.subject import Subject
from engine.runner.chunks import run_chunks
from engine.spec.experiment import Experiment

__all__ = ["AuditResult", "Report", "Subject", "audit", "audit_subject"]


def audit(experiment: Experiment, threads: int | None = None) -> AuditResult:
    """Raises SpecError."""
    return audit_subject(Subject(experiment), threads)


def audit_subject(
    subject: Subject, threads: int | None = None, progress: Callable[[float, Report], None] | None = None
) -> AuditResult:
    """`progress` is told the share done, and the findings so far."""
    auditor, result = Auditor(subject), None
    while result is None:
        result = auditor.advance(run_chunks(auditor.batch, threads))
        if progress:
            progress(auditor.share_done(), auditor.report)
    return result
