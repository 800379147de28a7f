"""A question about a run that is too large for the web process, and a worker's answer. It is only a cache."""

from django.db import models
from django.utils import timezone

from experiments.models.experiment import Experiment
from experiments.models.fields import JSONTextField


class ReplayQuestion(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    question = JSONTextField()
    wanted_at = models.DateTimeField(default=timezone.now, help_text="When a page last asked for the answer.")
    due_at = models.DateTimeField(default=timezone.now, help_text="When a worker may take it, or take it over.")
    tries = models.PositiveSmallIntegerField(default=0)
    progress = models.TextField(blank=True, default="", help_text="How far its worker has got, in a sentence.")
    answer = models.BinaryField(null=True, help_text="Compressed JSON.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "digest"], name="one_row_per_replay_question")]

    def __str__(self) -> str:
        return f"{self.question['kind']} of cell {self.question['cell']}"
