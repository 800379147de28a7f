"""What every export has: code, and the comments that open it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from textwrap import wrap
from typing import Any

from engine.export.fleet import Fleet
from engine.export.gaps import Gap
from engine.export.settings import Change
from engine.export.text import printable, quoted
from engine.spec.experiment import Experiment
from engine.spec.policy import Policy

COMMENT_WIDTH = 100


class Document(ABC):
    system: str  # As `--to` names it.
    title: str
    version: str
    file_name: str
    comment = "#"
    baseline: str | None = None  # The name of what it is a change from. None if it is a whole configuration.

    def __init__(self, fleet: Fleet, name: str | None = None) -> None:
        self.fleet, self.policy, self.name = fleet, fleet.policy, name or fleet.policy.name

    @cached_property
    @abstractmethod
    def nearest(self) -> Policy:
        """The policy that the code stands for."""

    @cached_property
    @abstractmethod
    def gaps(self) -> list[Gap]: ...

    @cached_property
    @abstractmethod
    def notes(self) -> list[str]:
        """What is left to do by hand, and where the real system departs from any simulation of it."""

    @cached_property
    @abstractmethod
    def code(self) -> str: ...

    @cached_property
    def cautions(self) -> list[str]:
        """What can do harm if it is shipped unread."""
        return []

    @cached_property
    def changes(self) -> list[Change]:
        return []

    @property
    def changes_nothing(self) -> bool:
        return self.baseline is not None and not (self.changes or self.gaps or self.cautions)

    @property
    def summary(self) -> str:
        if self.baseline is None:
            return f"Policy: {quoted(self.name)}"
        if self.name == self.baseline:
            return f"Nothing to change: {quoted(self.name)} is the baseline itself."
        if self.changes_nothing:
            return f"Nothing to change: in {self.title}, {quoted(self.name)} is the same as {quoted(self.baseline)}."
        return f"Change: from {quoted(self.baseline)} to {quoted(self.name)}"

    def overview(self) -> Iterator[str]:
        """Lines that follow the summary."""
        return iter(())

    @cached_property
    def text(self) -> str:
        """The file. It opens with the gaps and notes as comments, so that they go wherever it is pasted."""
        comments = "".join(f"{self.comment} {printable(line)}".rstrip() + "\n" for line in self._opening())
        return f"{comments}\n{self.code}\n"

    def _opening(self) -> Iterator[str]:
        # Python and Ruby read an encoding from a comment in the first two lines, so no name may stand there.
        yield from (f"{self.title} configuration from QueueLab, for version {self.version}.", "", self.summary)
        yield from self.overview()
        lists: dict[str, Sequence[object]] = {
            "CHECK FIRST:": self.cautions,
            f"DIFFERS FROM THE POLICY. {self.title} cannot express:": self.gaps,
            "Notes:": self.notes,
        }
        for heading, items in lists.items():
            yield from ["", heading] if items else []
            for item in items:
                yield from wrap(
                    str(item), COMMENT_WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
                )

    def to_data(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "policy": self.name,
            "baseline": self.baseline,
            "changes": [change.to_data() for change in self.changes],
            "gaps": [asdict(gap) for gap in self.gaps],
            "cautions": self.cautions,
            "notes": self.notes,
            "file_name": self.file_name,
            "text": self.text,
        }

    def trial(self, experiment: Experiment) -> Experiment:
        """The policy against its nearest, in the scenario that it was exported from, judged as `experiment` judges."""
        setup = self.fleet.setup
        changes = {
            "name": f"{self.policy.name[:80]}: as {self.title} would run it",
            "description": f"The policy beside the nearest one that {self.title} can express.",
            "scenario": setup.resolved.scenario if setup else experiment.scenario,
            "policies": (self.policy, self.nearest),
            "vary": {},
        }
        return experiment.model_copy(update=changes)
