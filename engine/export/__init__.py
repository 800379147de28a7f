"""A policy as a real system's configuration.

Each target first finds the nearest policy that it can express, and writes that one. What it cannot express is found by
comparing the two, so no difference goes unreported.
"""

import shlex
from dataclasses import dataclass
from functools import cached_property
from textwrap import wrap

from engine.export import bullmq, celery, sidekiq, sqs, temporal
from engine.export.fleet import Fleet
from engine.export.gaps import Gap, gaps_between
from engine.export.nearest import nearest_policy
from engine.export.target import Configuration, Target
from engine.export.text import printable, quoted
from engine.planning.resolved_cell import ResolvedCell
from engine.presets import preset
from engine.spec.experiment import Experiment
from engine.spec.policy import Policy

TARGETS = {each.name: each for each in (celery.TARGET, sidekiq.TARGET, bullmq.TARGET, sqs.TARGET, temporal.TARGET)}
COMMENT_WIDTH = 100


@dataclass(frozen=True)
class Export:
    """`setup` is the policy in a scenario, if there is one, which adds the names of the queues and the workers."""

    policy: Policy
    target: Target
    setup: ResolvedCell | None = None

    @property
    def title(self) -> str:
        return preset(self.target.name).title

    @cached_property
    def _fleet(self) -> Fleet:
        return Fleet(self.policy, self.setup)

    @cached_property
    def nearest(self) -> Policy:
        """The policy that the configuration stands for."""
        return nearest_policy(self._fleet, self.target)

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps_between(self._fleet, self.nearest, self.target)

    @cached_property
    def _configuration(self) -> Configuration:
        return Configuration(self.nearest, self._fleet)

    @cached_property
    def notes(self) -> list[str]:
        """What is left to do by hand, and where the real system departs from any simulation of it."""
        return [*self._fleet.instructions(), *dict.fromkeys(self.target.notes(self._configuration))]

    @cached_property
    def code(self) -> str:
        """The settings. It ends with each pool's command, since a pool's settings must not reach other workers."""
        target, lines = self.target, [self.target.write(self._configuration)]
        for pool, options in self.worker_options.items():
            lines += ["", f"{target.comment} A worker of the pool {quoted(pool)}:"]
            lines.append(f"{target.comment}   {target.command} {printable(shlex.join(options))}")
        return "\n".join(lines)

    @cached_property
    def worker_options(self) -> dict[str, list[str]]:
        """For each pool, what follows the command that starts one of its workers."""
        return self.target.worker_options(self._configuration)

    @cached_property
    def text(self) -> str:
        """The file. It opens with the gaps and notes as comments, so that they go wherever it is pasted."""
        # Python and Ruby read an encoding from a comment in the first two lines, so no name may stand there.
        lines = [f"{self.title} configuration from QueueLab, for version {self.target.version}.", ""]
        lines.append(f"Policy: {quoted(self.policy.name)}")
        differs = f"DIFFERS FROM THE POLICY. {self.title} cannot express:"
        for heading, items in ((differs, [str(gap) for gap in self.gaps]), ("Notes:", self.notes)):
            lines += ["", heading] if items else []
            for item in items:
                lines += wrap(item, COMMENT_WIDTH, initial_indent="- ", subsequent_indent="  ")
        comments = "".join(f"{self.target.comment} {line}".rstrip() + "\n" for line in lines)
        return f"{comments}\n{self.code}\n"

    def trial(self, experiment: Experiment) -> Experiment:
        """The policy against its nearest, in the scenario that it was exported from, judged as `experiment` judges."""
        scenario = self.setup.resolved.scenario if self.setup else experiment.scenario
        changes = {
            "name": f"{self.policy.name[:80]}: as {self.title} would run it",
            "description": f"The policy beside the nearest one that {self.title} can express.",
            "scenario": scenario,
            "policies": (self.policy, self.nearest),
            "vary": {},
        }
        return experiment.model_copy(update=changes)
