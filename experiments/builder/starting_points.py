"""What a question starts from. An address names it, such as "?scenario=3", and a form carries the same words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode
from uuid import UUID

from django.http import Http404

import engine
from engine import gallery
from engine.spec.parsing import to_data
from engine.spec.scenario import Scenario
from experiments.builder import starters
from experiments.builder.catalogue import find_saved
from experiments.models import Experiment, SavedScenario, Trace
from experiments.models.experiment import NO_ORIGIN, Origin

KINDS = ("from", "example", "scenario", "replay", "fit", "sample")
SAMPLE = {"sample": "1"}
MAX_OFFERED = 200


@dataclass(frozen=True)
class StartingPoint:
    reference: str
    data: dict[str, Any]  # An experiment, or as much of one as the source has.
    origin: Origin
    stored: Experiment | None = None

    def has(self, scenario: Scenario) -> bool:
        return scenario.model_dump() == engine.parse(Scenario, self.data["scenario"]).model_dump()

    def origin_of(self, scenario: Scenario) -> Origin:
        """Its name goes with a scenario that has been edited, and says so."""
        return self.origin if self.has(scenario) else self.origin.changed()


def starting_point(query: Mapping[str, Any]) -> StartingPoint | None:
    """None if the address names none. Raises Http404."""
    if not (kind := next((kind for kind in KINDS if kind in query), None)):
        return None
    key = str(query[kind])
    reference = urlencode({kind: key})
    match kind:
        case "from" if stored := Experiment.objects.filter(pk=_uuid(key)).first():
            return StartingPoint(reference, to_data(stored.definition_to_rerun), stored.origin, stored)
        case "example" if key in gallery.names():
            return StartingPoint(reference, {"policies": [{}]} | to_data(gallery.example(key)), NO_ORIGIN)
        case "scenario" if saved := find_saved(SavedScenario, key):
            data = {"name": saved.name, "scenario": to_data(saved.definition)}
            return StartingPoint(reference, data, Origin(saved.name))
        case "replay" | "fit" if system := Trace.objects.defer("fit").filter(pk=_uuid(key)).first():
            return of_system(system, kind)
        case "sample":
            return StartingPoint(reference, {"scenario": starters.SCENARIO}, Origin("the built-in sample"))
    noun = {"from": "experiment", "replay": "system", "fit": "system"}.get(kind, kind)
    raise Http404(f"There is no such {noun}.")


def of_system(system: Trace, way: str = "replay") -> StartingPoint:
    data = to_data(system.experiment(way))
    # It says that the model matches, which an edit may make false. The system's own page says so.
    data.pop("description", None)
    return StartingPoint(urlencode({way: system.pk}), data, Origin(data["name"], system.pk))


def referred_to(reference: str) -> StartingPoint | None:
    """None also if it has been deleted since a form was opened."""
    try:
        return starting_point(dict(parse_qsl(reference)))
    except Http404:
        return None


def offered() -> dict[str, dict[str, str]]:
    """Names by reference, in groups. Of a system, the newest version."""
    systems = Trace.current().values_list("pk", "name")[:MAX_OFFERED]
    groups = {
        "Systems": {f"replay={pk}": name for pk, name in systems},
        "Saved scenarios": {f"scenario={pk}": name for pk, name in SavedScenario.objects.values_list("pk", "name")},
    }
    return {label: names for label, names in groups.items() if names}


def _uuid(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        return UUID(int=0)  # Which nothing has.
