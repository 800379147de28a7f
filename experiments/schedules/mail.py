"""E-mail when a schedule's status changes: at each new flag, when a drift ends, and once when all flags are gone."""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.urls import reverse
from django.utils import timezone

from experiments.management.users import site_address
from experiments.models import ScheduledRun
from experiments.schedules import requirements

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=10)
GIVE_UP_AFTER = timedelta(days=1)


def is_news(run: ScheduledRun) -> bool:
    if not (settings.QUEUELAB_SENDS_MAIL and run.schedule.addresses):
        return False
    last = run.earlier.telling().light().first()
    known = last.flags if last else {}
    return bool(run.flags.keys() - known.keys() or (known and not run.flags) or _ends_drift(run))


def _ends_drift(run: ScheduledRun) -> bool:
    last = run.earlier.done().light().first()
    return bool(last and last.has_drifted and not (run.has_drifted or run.failure))


def send_due() -> None:
    now = timezone.now()
    for run in ScheduledRun.objects.light().filter(mail_due_at__lte=now).select_related("schedule").order_by("pk"):
        row = ScheduledRun.objects.filter(pk=run.pk)
        # An alert must not arrive after the news that all is fine again.
        if held_by := run.earlier.filter(mail_due_at__isnull=False).only("mail_failure").last():
            row.exclude(mail_failure=held_by.mail_failure).update(mail_failure=held_by.mail_failure)
            continue
        if not row.filter(mail_due_at=run.mail_due_at).update(mail_due_at=now + RETRY_AFTER):
            continue  # Another worker is sending it.
        try:
            if settings.QUEUELAB_SENDS_MAIL:
                send_mail(_subject(run), _body(run), None, run.schedule.addresses)
        except (OSError, ValueError) as error:
            logger.warning("Cannot send the e-mail of schedule %s: %s", run.schedule_id, error)
            again = now + RETRY_AFTER if now - run.created_at < GIVE_UP_AFTER else None
            row.update(mail_due_at=again, mail_failure=str(error)[:300] or type(error).__name__)
        else:
            row.update(mail_due_at=None, mail_failure="")


def _subject(run: ScheduledRun) -> str:
    if run.failure:
        news = "failed"
    elif run.has_drifted:
        news = "has drifted from production"
    elif run.breaches:
        news = "misses a requirement"
    elif run.regressions:
        news = "has regressed" if run.limits is None else "has less headroom"
    elif run.bad_stretches:
        news = "misses a requirement in its worst window"
    elif run.undecided:
        news = "is undecided on a requirement"
    elif run.is_unchecked:
        news = "was not checked against production" if run.flags else "has no flags, but was not backtested"
    else:
        news = "is fine again"
    return f"[QueueLab] {' '.join(run.schedule.name.split())} {news}"


def _body(run: ScheduledRun) -> str:
    met = [f"{each.policy} meets {each.requirement}: {each.detail}." for each in requirements.unflagged(run)]
    paragraphs = [
        f"{run} of the schedule “{run.schedule.name}”:",
        _bullets(list(run.flags.values())) or "Nothing is flagged any more.",
        *_about_drift(run),
        requirements.UNDECIDED_MEANS if run.undecided else "",
        f"Met:\n{_bullets(met)}" if met else "",
        run.changes and f"What changed since the run before:\n{_bullets(run.changes)}",
        site_address() + run.schedule.get_absolute_url(),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _about_drift(run: ScheduledRun) -> list[str]:
    if _ends_drift(run):
        is_checked = run.drift.get("checked")
        return ["The model matches production again." if is_checked else "Whether the model still drifts is not known."]
    if run.failure or not run.has_drifted:
        return []
    link = site_address() + reverse("trace", args=[run.drift["upload"]])
    findings = run.drift_findings
    return [
        f"The differences:\n{_bullets(findings)}" * (len(findings) > 2),
        f"Until the model is mended, do not rely on its results. The upload has a model of its own: {link}",
    ]


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
