"""Imported uploads. Their jobs never change, and one that an experiment replays cannot be deleted."""

import uuid
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse

import engine
from engine.spec.errors import spec_error
from engine.spec.evidence import Unknown
from engine.traces.loader import TRACE, TraceLoader, uploads_of
from engine.traces.report import Report
from experiments.models.authored import Authored
from experiments.models.experiment import Experiment
from experiments.models.fields import JSONTextField

if TYPE_CHECKING:
    from engine.importing.imported import Imported
    from engine.importing.model import Inputs
    from engine.traces.trace import Trace as Jobs

LARGE_COLUMNS = ("fit", "model")


class Trace(Authored):
    """One upload. Those that share a name are the versions of one trace."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=120)
    findings = JSONTextField(editable=False, help_text="What reading the file found.")
    has_jobs = models.BooleanField(default=True, editable=False, help_text="Without, it has no findings and no fit.")
    model = JSONTextField(default=dict, editable=False, help_text="Its experiments, their origins and the backtest.")
    fit = JSONTextField(editable=False, help_text="The scenario fitted to it, and the figures of its charts.")
    experiments = models.ManyToManyField(Experiment, through="TraceUse", related_name="traces")

    class Meta:
        ordering = ["-created_at", "pk"]
        indexes = [models.Index(fields=["name", "-created_at"])]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("trace", args=[self.pk])

    @classmethod
    def newest(cls, name: str) -> Self | None:
        """The newest upload of that name, whoever made it."""
        return cls.objects.defer(*LARGE_COLUMNS).filter(name=name).first()

    @classmethod
    def listed(cls) -> "models.QuerySet[Trace]":
        """Each with `is_superseded`: its author has uploaded a newer one of that name."""
        same = cls.objects.filter(name=OuterRef("name"), author=OuterRef("author"))
        newer = Exists(same.filter(created_at__gt=OuterRef("created_at")))
        return cls.objects.defer(*LARGE_COLUMNS).annotate(is_superseded=newer)

    @classmethod
    def current(cls) -> "models.QuerySet[Trace]":
        return cls.listed().filter(Q(is_superseded=False))

    @cached_property
    def report(self) -> Report | None:
        return Report.model_validate(self.findings) if self.has_jobs else None

    @cached_property
    def imported(self) -> "Imported":
        """An upload from before there were models gets one from its jobs, when it is first asked for."""
        from engine.importing.imported import Imported

        if not self.model:
            self.model = self._model_of_jobs().model_dump(mode="json")
            Trace.objects.filter(pk=self.pk).update(model=self.model)
        return Imported.model_validate(self.model)

    def experiment(self, way: str) -> engine.Experiment:
        """Its model, with `today` as the one policy. `way` is "replay" or "fit"."""
        imported = self.imported
        data = imported.fit if way == "fit" and imported.fit else imported.replay
        name = f"{self.name[:112]}, fitted" if data is imported.fit else self.name
        return engine.parse(engine.Experiment, data | {"name": name})

    def inputs(self) -> "Inputs":
        """What its sources said, from which a Model can be built again."""
        from engine.importing.model import Inputs

        return Inputs(self.imported.sources, self.imported.findings, _jobs_of(self.pk), self.report)

    def _model_of_jobs(self) -> "Imported":
        from engine.importing.backtest import Backtest
        from engine.importing.facts import Findings
        from engine.importing.imported import Imported
        from engine.importing.model import Inputs, Model

        inputs, source = Inputs([self.name], [Findings()], _unpacked(self.pk), self.report), {"id": str(self.pk)}
        try:
            return Imported.of(inputs, Model(inputs), source)
        except engine.SpecError as error:
            # It was accepted once, so it stays of use.
            unknown = Unknown(what=f"What its jobs show of the system: {error}"[:4000])
            today = {"policies": [{"name": "today"}]}
            return Imported(
                sources=[self.name],
                findings=[Findings()],
                replay={"scenario": {"trace": source, "pools": self.fit["scenario"]["pools"]}} | today,
                fit={"scenario": self.fit["scenario"]} | today,
                origins=[],
                unknowns=[unknown],
                backtest=Backtest(),
            )


class TraceContent(models.Model):
    """Apart from its trace, so that no list or page loads it."""

    trace = models.OneToOneField(Trace, models.CASCADE, primary_key=True, related_name="+")
    npz = models.BinaryField()

    def __str__(self) -> str:
        return str(self.pk)

    @classmethod
    def of(cls, trace_id: uuid.UUID) -> bytes:
        return bytes(cls.objects.values_list("npz", flat=True).get(pk=trace_id))


class TraceUse(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="+")
    trace = models.ForeignKey(Trace, models.PROTECT, related_name="+")

    def __str__(self) -> str:
        return f"{self.experiment_id} replays {self.trace_id}"

    @staticmethod
    def hold(row: Experiment, experiment: engine.Experiment) -> None:
        """Call it in the transaction that stores `row`. Raises SpecError if a trace is gone."""
        if not (named := uploads_of(experiment)):
            return
        if len(Trace.objects.select_for_update(no_key=True).filter(pk__in=named).values_list("pk")) < len(named):
            raise spec_error((*TRACE, "id"), "no uploaded trace has this id")
        TraceUse.objects.bulk_create(TraceUse(experiment=row, trace_id=each) for each in named)


@lru_cache(maxsize=4)
def _unpacked(trace_id: uuid.UUID) -> "Jobs":
    from engine.traces.trace import Trace as Jobs

    return Jobs.from_bytes(TraceContent.of(trace_id))


def _jobs_of(trace_id: uuid.UUID) -> "Jobs | None":
    """What this process has unpacked may have been deleted since."""
    return _unpacked(trace_id) if Trace.objects.filter(pk=trace_id, has_jobs=True).exists() else None


TraceLoader.library = _jobs_of
