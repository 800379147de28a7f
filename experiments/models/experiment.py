"""An experiment and its results. Its state changes only through `experiments.execution`."""

import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower
from django.dispatch import receiver
from django.urls import reverse
from pydantic_core import to_json

import engine
from engine import gallery
from engine.planning.replications import fewer_than_usual
from engine.spec.parsing import to_data
from experiments.models.authored import Authored
from experiments.models.fields import JSONTextField


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class Origin(NamedTuple):
    """What an experiment's scenario was taken from."""

    scenario_name: str = ""
    system_id: uuid.UUID | None = None

    def changed(self) -> Self:
        name = self.scenario_name.removesuffix(" (changed)")
        return self._replace(scenario_name=name and f"{name} (changed)")


NO_ORIGIN = Origin()


class ExperimentQuerySet(models.QuerySet["Experiment"]):
    def active(self) -> Self:
        return self.filter(status__in=ACTIVE)

    def light(self) -> Self:
        """Without the columns that can be large: for lists and polling."""
        return self.defer("spec", "resolved_spec", "verdicts", "answers", "tuning", "audit", "search")


class Experiment(Authored):
    Status = Status
    EDITABLE = ("name", "notes")

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=120)
    notes = models.TextField(blank=True, max_length=20_000)

    spec = JSONTextField(editable=False, help_text="The experiment file as it was submitted.")
    resolved_spec = JSONTextField(editable=False, help_text="The same with the defaults of the time written out.")
    engine_version = models.CharField(max_length=20, editable=False)
    idempotency_key = models.CharField(max_length=255, blank=True, editable=False)
    example = models.CharField(
        max_length=120, blank=True, editable=False, db_index=True, help_text="The built-in example that it is, if any."
    )
    scenario_name = models.CharField(
        max_length=200, blank=True, default="", editable=False, help_text="Of its scenario, when it was submitted."
    )
    system = models.ForeignKey(
        "Trace", models.SET_NULL, null=True, editable=False, related_name="questions", help_text="What it asks about."
    )
    cell_count = models.PositiveIntegerField(editable=False)
    run_count = models.PositiveBigIntegerField(editable=False)
    first_replications = models.PositiveIntegerField(
        null=True, editable=False, help_text="Of each cell in the first round. Null if it was stored before rounds."
    )
    spare_work = models.FloatField(default=0, editable=False, help_text="What further rounds of runs may yet add.")

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED, editable=False)
    progress = models.FloatField(default=0, editable=False)
    failure = models.TextField(blank=True, editable=False, help_text="Why it failed.")
    started_at = models.DateTimeField(null=True, editable=False)
    finished_at = models.DateTimeField(null=True, editable=False)
    headline = models.CharField(max_length=300, blank=True, editable=False, help_text="The verdict in a few words.")
    verdicts = JSONTextField(default=list, editable=False)
    answers = JSONTextField(null=True, editable=False, help_text="A sweep's. Null if it was stored without them.")

    # A tuning's cells are its finalists, and its counts are of the cells tried and the runs spent so far.
    is_tuning = models.BooleanField(default=False, editable=False)
    has_chosen_budget = models.BooleanField(null=True, editable=False, help_text="Null if it was stored without this.")
    tuning = JSONTextField(default=dict, editable=False, help_text="The keys that tuning adds to the result.")
    # An audit's cells are the set-up and the recommended one, in the busiest hour with no fault.
    is_audit = models.BooleanField(default=False, editable=False)
    audit = JSONTextField(default=dict, editable=False, help_text="The keys that an audit adds to the result.")
    search = models.TextField(blank=True, editable=False, help_text="The state of a tuning or audit, until it ends.")

    objects = ExperimentQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        # One for each way in which history sorts and filters.
        indexes = [
            models.Index(Lower("name"), "created_at", name="experiments_by_name"),
            models.Index(fields=["cell_count", "created_at"], name="experiments_by_cells"),
            models.Index(fields=["status", "created_at"], name="experiments_by_status"),
            models.Index(fields=["author", "created_at"], name="experiments_by_author"),
            models.Index(fields=["status", "author", "created_at"], name="experiments_by_both"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key", "author"],
                condition=models.Q(idempotency_key__gt=""),
                name="one_experiment_per_key",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:
        """Once stored, write only the name and notes: a stale copy must not undo a worker's progress."""
        if not self._state.adding:
            options["update_fields"] = options.get("update_fields") or self.EDITABLE
            if frozen := set(options["update_fields"]) - set(self.EDITABLE):
                raise ValueError(f"An experiment's {', '.join(sorted(frozen))} cannot be edited.")
        super().save(**options)

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.pk])

    def clean(self) -> None:
        """The name goes into the experiment's file, so it must be one that a file can have."""
        try:
            self.name = self.name and engine.parse(engine.Experiment, {"name": self.name, "scenario": {}}).name
        except engine.SpecError as error:
            raise ValidationError({"name": error.problems[0].message}) from None

    @classmethod
    def lock(cls, pk: uuid.UUID) -> str | None:
        """Hold the row until the transaction ends. Gives its status, or None if it has been deleted."""
        row = cls.objects.select_for_update(no_key=True).filter(pk=pk).order_by()
        return next(iter(row.values_list("status", flat=True)), None)

    @property
    def origin(self) -> Origin:
        return Origin(self.scenario_name, self.system_id)

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def is_outdated(self) -> bool:
        """Today's engine could give other figures, so it can neither continue nor replay these runs."""
        return self.engine_version != engine.ENGINE_VERSION

    @property
    def is_search(self) -> bool:
        """It chooses its runs as it goes, and has cells only once it is done."""
        return self.is_tuning or self.is_audit

    @property
    def budget(self) -> int | None:
        """The runs that a tuning was allowed. Its finalists may get more, unless the user chose the budget."""
        return self.tuning["search"]["budget"] if self.is_tuning else None

    @property
    def replications_note(self) -> str:
        """Empty unless the number was left out, and fewer than usual were chosen."""
        if self.is_audit:
            return ""
        first = self.first_replications or self.resolved_spec["replications"]
        fewer = fewer_than_usual(self.spec.get("replications"), first)
        return fewer.message if fewer else ""

    @cached_property
    def definition(self) -> engine.Experiment:
        """The spec, meaning what it meant then: a key whose default has since changed keeps its old value."""
        parsed = engine.parse(engine.Experiment, self.spec)
        resolved_now = parsed.model_dump(mode="json")
        if resolved_now == self.resolved_spec:
            return parsed
        return engine.parse(engine.Experiment, _pinned(self.spec, self.resolved_spec, resolved_now))

    @property
    def present_definition(self) -> engine.Experiment:
        """For a reader: under its present name, and with no conclusion of an example that it was changed from."""
        definition = gallery.without_stale_text(self.definition)
        return definition if definition.name == self.name else definition.model_copy(update={"name": self.name})

    @property
    def definition_to_rerun(self) -> engine.Experiment:
        """Replications that were left out stay so, where `definition` has the number that this once stood for."""
        definition = self.present_definition
        if self.spec.get("replications") == definition.replications:
            return definition
        data = to_data(definition)
        del data["replications"]
        return engine.parse(engine.Experiment, data)

    def cell_results(self, samples: bool = True) -> list[engine.CellResult]:
        """The finished cells in order, in any status. Paired differences need `samples`."""
        if samples:
            return [cell.load() for cell in self.cells.all()]
        return [Cell.parsed(*row) for row in self.cells.values_list("result", "replications")]

    def result(self, samples: bool = True) -> engine.Result:
        """What the command line gives. Until it is done: the cells finished so far, and no verdicts."""
        cells, answers = self.cell_results(samples), self.answers or []
        return engine.Result(engine=self.engine_version, cells=cells, verdicts=self.verdicts, answers=answers)

    def result_json(self) -> str:
        """The result as it was stored, without parsing it. It has no keys for metrics that were added since."""
        cells = ",".join(self.cells.values_list("result", flat=True))
        version, verdicts = to_json(self.engine_version).decode(), to_json(self.verdicts).decode()
        more = "" if self.answers is None else f',"answers":{to_json(self.answers).decode()}'
        more += f",{to_json(self.tuning or self.audit).decode()[1:-1]}" if self.is_search else ""
        return f'{{"engine":{version},"cells":[{cells}],"verdicts":{verdicts}{more}}}'


def _pinned(given: Any, then: Any, now: Any) -> Any:
    """`given`, with every value that resolves differently now written out as it resolved then."""
    match given, then, now:
        case dict(), dict(), dict():
            changed = [key for key in then if key in now and then[key] != now[key]]
            return given | {key: _pinned(given.get(key), then[key], now[key]) for key in changed}
        case list(), list(), list():
            return [_pinned(*row) for row in zip(given, then, now, strict=True)]
    return then


@receiver(models.signals.pre_delete, sender=Experiment)
def _keep_workers_out(instance: Experiment, **_: Any) -> None:
    Experiment.lock(instance.pk)


class Cell(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="cells", db_index=False)
    index = models.PositiveIntegerField()
    name = models.TextField()
    result = models.TextField(help_text="The cell's part of the result, as JSON.")
    samples = JSONTextField(help_text="Each replication's figure, by metric.")
    replications = models.PositiveIntegerField(help_text="It grows while the experiment gives the cell more runs.")

    class Meta:
        ordering = ["index"]
        constraints = [models.UniqueConstraint(fields=["experiment", "index"], name="one_row_per_cell")]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def rows(cls, experiment_id: uuid.UUID, cells: Iterable[tuple[int, engine.CellResult]]) -> list[Self]:
        return [
            cls(
                experiment_id=experiment_id,
                index=index,
                name=cell.name,
                result=cell.model_dump_json(),
                samples=cell.samples,
                replications=cell.replications,
            )
            for index, cell in cells
        ]

    @staticmethod
    def parsed(result: str, replications: int) -> engine.CellResult:
        """Without its samples. The JSON of engine 1 does not say how many replications there were."""
        cell = engine.CellResult.model_validate_json(result)
        return cell if cell.replications else cell.model_copy(update={"replications": replications})

    def load(self) -> engine.CellResult:
        return engine.CellResult.model_validate_json(self.result).with_samples(self.samples)
