"""A sandbox is a scenario, a policy, a clock and a log of actions. Its state is never stored: the engine derives it."""

import uuid
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

import engine
from experiments.models.authored import Authored
from experiments.models.fields import JSONTextField


class Sandbox(Authored):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=120)
    spec = JSONTextField(editable=False, help_text="An experiment of one policy, with its presets expanded.")
    engine_version = models.CharField(max_length=20, editable=False)
    length_us = models.BigIntegerField(editable=False, help_text="Where its clock stops.")
    clock_us = models.BigIntegerField(default=0, editable=False, help_text="The latest instant shown or acted on.")
    clock_read_at = models.DateTimeField(default=timezone.now, editable=False, help_text="When the clock said so.")
    running = models.BooleanField(default=True, editable=False)
    speed = models.FloatField(default=1, editable=False, help_text="Simulated seconds to each real one.")
    resets = models.PositiveIntegerField(default=0, editable=False)
    action_count = models.PositiveIntegerField(default=0, editable=False)
    version = models.BigIntegerField(default=0, editable=False, help_text="Rises with each write, to expose a race.")

    class Meta:
        ordering = ["-created_at", "pk"]
        verbose_name_plural = "sandboxes"

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:
        """Only the name is written later on, so that a stale copy cannot turn the clock back."""
        super().save(**options if self._state.adding else options | {"update_fields": ["name"]})

    def get_absolute_url(self) -> str:
        return reverse("sandbox", args=[self.pk])

    @property
    def definition(self) -> engine.Experiment:
        return engine.parse(engine.Experiment, self.spec)

    @property
    def is_outdated(self) -> bool:
        """Another engine could make another past of the same log."""
        return self.engine_version != engine.ENGINE_VERSION

    def clock_at(self, moment: datetime) -> int:
        """The clock never goes back, even where this machine's does. An upgrade stops it where it was last seen."""
        passed = max((moment - self.clock_read_at).total_seconds(), 0) if self.running and not self.is_outdated else 0
        return min(self.clock_us + round(passed * self.speed * 1e6), self.length_us)

    @property
    def clock(self) -> float:
        return self.clock_at(timezone.now()) / 1e6


class SandboxAction(models.Model):
    """One thing that was done to a sandbox. It is never changed, and only a reset removes it."""

    GENERATOR = "generator"

    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="actions", db_index=False)
    number = models.PositiveIntegerField(help_text="Its place in the log, from 0.")
    at_us = models.BigIntegerField(help_text="The sandbox's clock.")
    kind = models.CharField(max_length=20, help_text='A kind of incident, or "generator".')
    keys = JSONTextField(default=dict, help_text="The incident's other keys.")
    job = models.PositiveIntegerField(null=True, blank=True, help_text="The first job that an inject added.")
    body = JSONTextField(default=None, blank=True, help_text="What that job carries.")
    resends = models.PositiveIntegerField(null=True, blank=True, help_text="The dead letter that it sends back.")
    request_digest = models.CharField(
        max_length=64, blank=True, default="", help_text="Of the request that made it, if that may be sent twice."
    )
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["sandbox_id", "number"]
        constraints = [
            models.UniqueConstraint(fields=["sandbox", "number"], name="one_action_a_place"),
            models.UniqueConstraint(fields=["sandbox", "resends"], name="dead_letter_sent_back_once"),
        ]
        indexes = [models.Index(fields=["sandbox", "job"]), models.Index(fields=["sandbox", "request_digest"])]

    def __str__(self) -> str:
        return f"{self.number}: {self.kind}"

    @property
    def at(self) -> float:
        return self.at_us / 1e6
