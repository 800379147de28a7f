"""What a scheduled audit flags: a stated size that is missed, headroom that shrinks, and a new fault."""

from typing import Any

from engine.auditing import Report
from engine.auditing.result import Finding
from engine.auditing.wording import capital
from experiments.models import Experiment, ScheduledRun
from experiments.schedules.judging import UNTESTABLE

MIN_SHRINKING = 0.15  # Chance alone moves a limit by 5 to 10%.
# Between uploads, where the chance of which jobs came adds to that.
MIN_SHRINKING_BY_DAY, AMPLE = 0.2, 3
_CHANCE_BY_DAY = {"seconds": 1, "jobs": 1}
_KEPT = {"title", "holds_at", "breaks_at", "survives", "aim"}


def judged(run: ScheduledRun, experiment: Experiment) -> dict[str, Any]:
    """By column of the run."""
    report = Report.model_validate(experiment.audit)
    findings = {" ".join(filter(None, each.key)): each for each in report.findings}
    breaches = {
        f"must survive {key}": f"It must survive {each.should_survive}. {each.text}"
        for key, each in findings.items()
        if each.is_required and not each.is_safe
    }
    if report.no_fault and not report.no_fault.holds:
        breaches = {"no fault": report.no_fault.text} | breaches
    return {
        "limits": {key: each.model_dump(include=_KEPT) for key, each in findings.items()},
        "breaches": breaches,
        "regressions": _regressions(run, findings),
    }


def _regressions(run: ScheduledRun, findings: dict[str, Finding]) -> dict[str, str]:
    """Against the baseline, which catches a slow slide, and against the last run that had none."""
    previous = run.earlier.done().light().first()
    if previous is None or previous.limits is None:
        return {}
    if not run.changes:
        return previous.open_regressions  # Only the random draws differ.
    # An upgrade must not pass for their cure.
    found = {
        key: text.removesuffix(UNTESTABLE) + UNTESTABLE
        for key, text in previous.open_regressions.items()
        if run.has_new_engine or text.endswith(UNTESTABLE)
    }
    earlier = _since_baseline(run)
    sound = [each for each in earlier if not each.open_regressions]
    for then in (*earlier[-1:], *sound[:1]):
        is_other_day = then.inputs.get("trace") != run.inputs.get("trace")
        for key, finding in findings.items():
            limit = then.limits.get(key)
            if is_other_day and key not in previous.open_regressions and _may_be_the_day(finding, limit):
                continue
            if text := _worse(finding, limit, then.number):
                found[key] = text
    return found


def _since_baseline(run: ScheduledRun) -> list[ScheduledRun]:
    """Newest first, back to the last that was accepted, or else the first audit under this engine."""
    found = [run]
    for earlier in run.earlier.done().light().iterator():
        if earlier.limits is None or found[-1].has_new_engine or found[-1].accepted:
            break
        found.append(earlier)
    return found[1:]


def _may_be_the_day(now: Finding, then: dict[str, Any] | None) -> bool:
    """Every run of a replay meets the fault with the same jobs in hand, so far limits and tiny ones move at random."""
    if then is None:
        return False
    chance = max(MIN_SHRINKING_BY_DAY * then["holds_at"], _CHANCE_BY_DAY.get(now.unit, 0))
    return bool(now.holds_at >= min(AMPLE * now.aim, then["holds_at"] - chance))


def _worse(now: Finding, then: dict[str, Any] | None, number: int) -> str:
    if now.breaks_at is None:
        return ""
    if then is None:
        return "" if now.is_safe else f"A fault that did not break it in run {number} now does. {now.text}"
    if now.breaks_at > then["holds_at"] or now.holds_at >= (1 - MIN_SHRINKING) * then["holds_at"]:
        return ""
    if then["breaks_at"] is None:
        return f"A fault that did not break it in run {number} now does. {now.text}"
    return f"{capital(now.title)}: what it survives fell from {then['survives']} in run {number} to {now.survives}."
