"""Uploads that are not in the library yet. Their files reach a worker through the database, which is all they share."""

import uuid

from django.db import models
from django.urls import reverse

from engine import Problem, SpecError
from experiments.models.authored import Authored
from experiments.models.fields import JSONTextField

# What each stage is called, and the progress at which it begins.
STAGES = {
    "fetching": ("Fetching the files", 0.0),
    "reading": ("Reading the files", 0.1),
    "inferring": ("Looking for outages, slowdowns and workflows", 0.5),
    "backtesting": ("Backtesting the model", 0.65),
    "fitting": ("Fitting the jobs", 0.75),
    "saving": ("Saving", 0.9),
}


class TraceImport(Authored):
    """On success a Trace with the same id takes its place."""

    class Status(models.TextChoices):
        RECEIVING = "receiving"
        QUEUED = "queued"
        RUNNING = "running"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=120)
    files = JSONTextField(default=list, help_text="Their names.")
    options = JSONTextField(default=dict, help_text="The mapping and the typed figures.")
    size = models.BigIntegerField(default=0, help_text="Bytes, as uploaded.")
    is_small = models.BooleanField(default=False, help_text="It does not wait for large ones.")
    status = models.CharField(max_length=10, choices=Status, default=Status.RECEIVING)
    stage = models.CharField(max_length=20, blank=True)
    progress = models.FloatField(default=0)
    attempts = models.PositiveSmallIntegerField(default=0, help_text="Those that ended with their process count.")
    lease = models.UUIDField(null=True, blank=True, help_text="Only the attempt that holds it may write.")
    expires_at = models.DateTimeField(help_text="When it counts as abandoned, in its present status.")
    problems = JSONTextField(default=list, help_text="Why it failed, each with the option that settles it.")

    permissions_of = "trace"

    class Meta:
        ordering = ["created_at", "pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("trace", args=[self.pk])

    @property
    def has_failed(self) -> bool:
        return self.status == self.Status.FAILED

    @property
    def error(self) -> SpecError:
        return SpecError(Problem((each["field"],) if each["field"] else (), each["message"]) for each in self.problems)

    @property
    def step(self) -> str:
        if self.status == self.Status.RUNNING:
            return STAGES[self.stage][0]
        return {"receiving": "Storing the files", "queued": "Waiting for a worker", "failed": "Failed"}[self.status]


class FilePart(models.Model):
    """A few megabytes of a file as it was sent. It may hold arguments and secrets, and goes once it has been read."""

    upload = models.ForeignKey(TraceImport, models.CASCADE, related_name="parts")
    file = models.PositiveIntegerField()
    packed = models.BinaryField()

    def __str__(self) -> str:
        return f"Part {self.pk} of {self.upload_id}"
