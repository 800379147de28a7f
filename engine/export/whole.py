"""A policy as a configuration file of its own, for a system with no baseline to compare with."""

import shlex
from functools import cached_property

from engine.export.document import Document
from engine.export.fleet import Fleet
from engine.export.gaps import Gap, gaps_between
from engine.export.nearest import nearest_policy
from engine.export.target import Configuration, Target
from engine.export.text import printable, quoted
from engine.planning.resolved_cell import ResolvedCell
from engine.presets import preset
from engine.spec.policy import Policy, preset_rules


class Export(Document):
    """`setup` is the policy in a scenario, if there is one, which adds the names of the queues and the workers.

    With `only_decided`, a setting is left out if the policy does not write it and the system's default suits it.
    """

    def __init__(
        self,
        policy: Policy,
        target: Target,
        setup: ResolvedCell | None = None,
        name: str | None = None,
        only_decided: bool = False,
    ) -> None:
        super().__init__(Fleet(policy, setup), name)
        self.target, self.system, self.title = target, target.name, preset(target.name).title
        self.version, self.file_name, self.comment = target.version, target.file_name, target.comment
        self._defaults = preset_rules(target.name) if only_decided else None

    @cached_property
    def nearest(self) -> Policy:
        return nearest_policy(self.fleet, self.target)

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps_between(self.fleet, self.nearest, self.target)

    @cached_property
    def _configuration(self) -> Configuration:
        return Configuration(self.nearest, self.fleet, self._defaults)

    @cached_property
    def cautions(self) -> list[str]:
        return list(self.target.cautions(self._configuration))

    @cached_property
    def notes(self) -> list[str]:
        return [*self.fleet.instructions(), *dict.fromkeys(self.target.notes(self._configuration))]

    @cached_property
    def code(self) -> str:
        """The settings. It ends with each pool's command, since a pool's settings must not reach other workers."""
        target, lines = self.target, [self.target.write(self._configuration)]
        for pool, options in self.worker_options.items():
            lines += ["", f"{target.comment} A worker of the pool {quoted(pool)}:"]
            lines.append(f"{target.comment}   {target.command} {printable(shlex.join(options))}".rstrip())
        return "\n".join(lines)

    @cached_property
    def worker_options(self) -> dict[str, list[str]]:
        """For each pool, what follows the command that starts one of its workers."""
        return self.target.worker_options(self._configuration)
