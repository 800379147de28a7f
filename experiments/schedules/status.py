"""How schedules stand now, for lists and the home page."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from experiments.builder.catalogue import built_in_policies, preset_policies
from experiments.models import SavedPolicy, Schedule, ScheduledRun, Trace
from experiments.models.schedule import LATE_AFTER
from experiments.results.findings import Tag
from experiments.schedules.requirements import MET, MISSED, Outcome, stored_outcomes


@dataclass(frozen=True)
class ScheduleStatus:
    schedule: Schedule
    last: ScheduledRun | None  # The last that was done or failed.
    running: ScheduledRun | None
    gone: list[str]  # Inputs that have been deleted, which is known before the next run fails.

    @property
    def is_overdue(self) -> bool:
        due = self.schedule.next_run_at
        return due is not None and not self.running and timezone.now() - due > LATE_AFTER

    @property
    def flags(self) -> list[str]:
        flags = [f"It cannot run: {what} has been deleted." for what in self.gone]
        if self.last and not (self.gone and self.last.failure):
            flags += self.last.flags.values()
        if self.is_overdue:
            flags.append("A run is overdue. It starts once beat and a worker are running and a thread is free.")
        return flags

    @property
    def tag(self) -> Tag:
        if self.gone:
            return Tag("cannot run", "bad")
        if self.is_overdue and not (self.last and self.last.flags):
            return Tag("overdue", "warn")
        return tag_of(self.last) if self.last else Tag("no result yet", "")


def tag_of(run: ScheduledRun) -> Tag:
    if run.status != ScheduledRun.Status.DONE:
        return Tag(run.status, {"failed": "bad", "running": "accent"}.get(run.status, ""))
    if run.has_drifted:
        return Tag("drifted", "bad")
    if run.breaches:
        return Tag("misses requirements", "bad")
    if run.open_regressions:
        return Tag("regression" if run.limits is None else "less headroom", "bad")
    if run.bad_stretches:
        return Tag("bad stretch", "warn")
    if run.undecided:
        return Tag("undecided", "warn")
    if run.is_unchecked:
        return Tag("not backtested", "warn" if run.flags else "")
    return Tag("accepted" if run.regressions else "fine", "good")


def tagged_outcomes(run: ScheduledRun) -> list[tuple[Outcome, Tag]]:
    tones = {MET: "good", MISSED: "bad"}
    return [(each, Tag(each.state, tones.get(each.state, "warn"))) for each in stored_outcomes(run)]


def statuses(schedules: Iterable[Schedule]) -> list[ScheduleStatus]:
    """In the same few queries however many there are."""
    schedules = list(schedules)
    if not schedules:
        return []
    rows = Schedule.objects.filter(pk__in=[schedule.pk for schedule in schedules])
    newest = Subquery(ScheduledRun.objects.telling().filter(schedule=OuterRef("pk")).values("pk")[:1])
    last = _by_schedule(ScheduledRun.objects.light().filter(pk__in=rows.annotate(last=newest).values("last")))
    running = _by_schedule(ScheduledRun.objects.light().running())
    policies = {str(pk) for pk in SavedPolicy.objects.values_list("pk", flat=True)}
    policies |= {each.reference for each in (*built_in_policies(), *preset_policies())}
    uploads = Trace.objects.filter(name__in=rows.values("trace_name"), has_jobs=True)
    traces = set(uploads.values_list("name", "author"))

    def gone(schedule: Schedule) -> list[str]:
        has_trace = not schedule.trace_name or any((schedule.trace_name, e) in traces for e in schedule.uploaders)
        return [
            *["its scenario"] * (schedule.scenario_id is None),
            *(f"the policy “{name}”" for reference, name in schedule.policies.items() if reference not in policies),
            *[f"the trace “{schedule.trace_name}”"] * (not has_trace),
        ]

    return [ScheduleStatus(each, last.get(each.pk), running.get(each.pk), gone(each)) for each in schedules]


def _by_schedule(runs: QuerySet[ScheduledRun]) -> dict[int, ScheduledRun]:
    return {run.schedule_id: run for run in runs}


def flagged() -> list[ScheduleStatus]:
    """Pausing a schedule takes it off the home page."""
    return [status for status in statuses(Schedule.objects.filter(paused=False)) if status.flags]
