"""Schedules and their record. A scheduled run changes only through `experiments.schedules`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone

from engine.units import counted
from experiments.models.authored import Authored
from experiments.models.experiment import Experiment
from experiments.models.fields import JSONTextField
from experiments.models.library import SavedScenario, SavedSpec
from experiments.models.trace import LARGE_COLUMNS, Trace
from experiments.schedules.cron import in_words, times_after, validate_cron

LATE_AFTER = timedelta(minutes=2)


class Schedule(Authored):
    """It refers to its inputs, where an experiment copies them: each run takes them as they are by then."""

    name = models.CharField(max_length=120)
    cron = models.CharField("cron line", max_length=120, default="0 6 * * *", validators=[validate_cron])
    time_zone = models.CharField(max_length=64)
    paused = models.BooleanField(default=False)
    next_run_at = models.DateTimeField(null=True, editable=False, db_index=True, help_text="Null while it is paused.")

    scenario = models.ForeignKey(SavedScenario, models.SET_NULL, null=True, related_name="schedules")
    policies = JSONTextField(help_text="By reference, each policy's name when it was chosen.")
    trace_name = models.CharField("trace", max_length=120, blank=True)
    trace_author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+", verbose_name="uploaded by"
    )
    fresh_seed = models.BooleanField("a fresh seed each time", default=False)
    replications = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(2), MaxValueValidator(1000)]
    )
    objective = models.CharField(max_length=200, blank=True)
    require = models.TextField("requirements", blank=True, max_length=4000)
    is_audit = models.BooleanField("audit it", default=False)
    survive = models.CharField("must survive", max_length=400, blank=True)
    recipients = models.CharField("e-mail to", max_length=1000, blank=True)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:
        """New timing counts from now. Otherwise the stored time stands, so a stale copy cannot bring one back."""
        with transaction.atomic():
            stored = Schedule.objects.select_for_update(no_key=True).filter(pk=self.pk).first()
            if stored and (stored.cron, stored.time_zone, stored.paused) == (self.cron, self.time_zone, self.paused):
                self.next_run_at = stored.next_run_at
            else:
                self.next_run_at = None if self.paused else next(self.times_after(timezone.now()), None)
            super().save(**options)

    def get_absolute_url(self) -> str:
        return reverse("schedule", args=[self.pk])

    def follows(self, saved: SavedSpec | Trace) -> bool:
        """Whether its next run would take it."""
        if isinstance(saved, SavedScenario):
            return self.scenario_id == saved.pk
        if isinstance(saved, Trace):
            return self.trace_name == saved.name and self.uploads.first() == saved
        return str(saved.pk) in self.policies

    @property
    def uploaders(self) -> set[int | None]:
        """Whose uploads it follows: anyone may use the same name. Uploads outlive their author, as None."""
        return {self.trace_author_id} if self.trace_author_id else {None, self.author_id}

    @property
    def uploads(self) -> models.QuerySet[Trace]:
        """The newest first."""
        is_theirs = models.Q(author__in=self.uploaders - {None})
        if None in self.uploaders:
            is_theirs |= models.Q(author=None)
        return Trace.objects.defer(*LARGE_COLUMNS).filter(is_theirs, name=self.trace_name, has_jobs=True)

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        return times_after(self.cron, self.time_zone, moment)

    @property
    def in_words(self) -> str:
        return in_words(self.cron)

    @property
    def requirements(self) -> list[str]:
        return [line.strip() for line in self.require.splitlines() if line.strip()]

    @property
    def addresses(self) -> list[str]:
        return self.recipients.replace(",", " ").split()


class ScheduledRunQuerySet(models.QuerySet["ScheduledRun"]):
    def light(self) -> Self:
        return self.defer("figures", "samples", "outcomes")

    def running(self) -> Self:
        return self.filter(status=ScheduledRun.Status.RUNNING)

    def done(self) -> Self:
        return self.filter(status=ScheduledRun.Status.DONE)

    def telling(self) -> Self:
        """Those that say how their schedule stands, as one that was cancelled or still runs does not."""
        return self.filter(status__in=[ScheduledRun.Status.DONE, ScheduledRun.Status.FAILED])


class ScheduledRun(models.Model):
    """One start of a schedule. It keeps its own figures, so deleting its experiment leaves the charts whole."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="runs", db_index=False)
    number = models.PositiveIntegerField()
    experiment = models.OneToOneField(Experiment, models.SET_NULL, null=True, related_name="scheduled_run")
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, help_text="The latest time that had come. Null if started by hand.")
    missed = models.PositiveIntegerField(default=0, help_text="Earlier times that had come too, and had no run.")
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    failure = models.TextField(blank=True, help_text="Why it failed.")
    waits_for_worker = models.BooleanField(default=False, help_text="It follows a trace, so a worker must begin it.")
    taken_at = models.DateTimeField(null=True, help_text="When that worker did.")

    inputs = JSONTextField(default=dict, help_text="The `name`, `version` and `identity` of each input.")
    seed = models.CharField(max_length=20, blank=True)
    changes = JSONTextField(default=list, help_text="In words, how its inputs differ from the last done run's.")
    figures = JSONTextField(default=dict, help_text="By policy and metric: the mean, and its interval's ends.")
    samples = JSONTextField(default=dict, help_text="By policy, what later runs are compared with.")
    limits = JSONTextField(null=True, help_text="By fault, the sizes that an audit found. Null if it was no audit.")
    jobs_per_second = models.FloatField(null=True, help_text="Jobs simulated in a second of one core's time.")

    outcomes = JSONTextField(default=list, help_text="How each policy did on each requirement, in this run alone.")
    breaches = JSONTextField(default=dict, help_text="Broken requirements in words, by what each is about.")
    bad_stretches = JSONTextField(default=dict, help_text="Requirements that the worst window misses, likewise.")
    undecided = JSONTextField(default=dict, help_text="Requirements that are neither met nor missed, likewise.")
    regressions = JSONTextField(default=dict, help_text="Clear regressions, likewise.")
    drift = JSONTextField(default=dict, help_text="How the model compared with the upload that it followed, if any.")
    accepted = models.BooleanField(default=False, help_text="Its regressions are accepted, and it is a baseline.")
    mail_due_at = models.DateTimeField(null=True, db_index=True, help_text="When to try sending its e-mail.")
    mail_failure = models.TextField(blank=True)

    objects = ScheduledRunQuerySet.as_manager()

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["schedule", "number"], name="one_row_per_scheduled_run"),
            models.UniqueConstraint(
                fields=["schedule"], condition=models.Q(status="running"), name="scheduled_runs_never_overlap"
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.number}"

    @property
    def is_catch_up(self) -> bool:
        return self.due_at is not None and bool(self.missed or self.created_at - self.due_at > LATE_AFTER)

    @property
    def has_new_engine(self) -> bool:
        """Its engine is not that of the last run that gave a result, so their figures cannot be compared."""
        return any(change.startswith("Engine") for change in self.changes)

    @property
    def has_one_replication(self) -> bool:
        return any(len(each["backlog"]) == 1 for each in self.samples.values())

    @property
    def open_regressions(self) -> dict[str, str]:
        return {} if self.accepted else dict(self.regressions)

    @property
    def has_drifted(self) -> bool:
        return bool(self.drift_findings)

    @property
    def is_unchecked(self) -> bool:
        """It followed a trace, and its model could not be backtested on the upload."""
        return bool(self.drift.get("why_unchecked"))

    @property
    def drift_findings(self) -> list[str]:
        """A sentence for each difference. The likely causes come before the figures that moved."""
        found = []
        for kind in "settings", "new_work", "figures":
            since = f", as of run {number}" if (number := self.drift.get(f"{kind}_from")) else ""
            found += [f"{each}{since}." for each in self.drift.get(kind, ())]
        return found

    @property
    def drift_flags(self) -> dict[str, str]:
        if found := self.drift_findings:
            more = [f"It has {counted(len(found) - 2, 'more difference')}."] * (len(found) > 2)
            return {"drift": " ".join(["The model has drifted from production.", *found[:2], *more])}
        if self.is_unchecked and self.drift["was_checked"]:
            return {"unchecked": f"The model was not checked against production: {self.drift['why_unchecked']}."}
        return {}

    @property
    def flags(self) -> dict[str, str]:
        """All that is wrong or in doubt. A key stays the same for as long as the fault does."""
        if self.failure:
            return {self.failure: self.failure}
        return {**self.drift_flags, **self.breaches, **self.open_regressions, **self.bad_stretches, **self.undecided}

    @property
    def earlier(self) -> ScheduledRunQuerySet:
        """Its schedule's runs before it, newest first."""
        return ScheduledRun.objects.filter(schedule_id=self.schedule_id, number__lt=self.number)
