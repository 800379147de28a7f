"""Saved scenarios and policies. An experiment copies them, so editing one never changes history."""

from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db import models, transaction

import engine
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.spec.values import Spec
from experiments.models.authored import Authored
from experiments.models.fields import JSONTextField


class SavedSpec(Authored):
    spec_type: ClassVar[type[Spec]]

    name = models.CharField(max_length=120)
    description = models.TextField(blank=True, max_length=4000)
    spec = JSONTextField(blank=True, default=dict, help_text="The keys of the experiment file, as JSON.")
    version = models.PositiveIntegerField(default=1, editable=False, help_text="Rises whenever the spec changes.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:  # type: ignore[override]
        with transaction.atomic():
            rows = type(self)._default_manager.select_for_update().filter(pk=self.pk)
            if self.pk and (stored := rows.values_list("spec", "version").first()):
                self.version = stored[1] + (stored[0] != self.spec)
            super().save(**options)

    def clean(self) -> None:
        try:
            engine.parse(self.spec_type, self.spec)
        except engine.SpecError as error:
            raise ValidationError({"spec": [str(problem) for problem in error.problems]}) from None


class SavedScenario(SavedSpec):
    spec_type = Scenario

    @property
    def definition(self) -> Scenario:
        return engine.parse(Scenario, self.spec)


class SavedPolicy(SavedSpec):
    spec_type = Policy

    class Meta(SavedSpec.Meta):
        verbose_name_plural = "saved policies"

    @property
    def definition(self) -> Policy:
        """The policy, under the name that it is saved by."""
        return engine.parse(Policy, self.spec | {"name": self.name})
