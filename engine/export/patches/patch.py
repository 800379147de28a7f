"""The difference between a baseline and a policy, in a system's own terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from engine.explain.describe import describe_backoff
from engine.export.backoffs import retry_after_errors, same_waits
from engine.export.candidates import Candidate
from engine.export.document import Document
from engine.export.fleet import Fleet
from engine.export.gaps import Gap, policy_gaps, rule_gaps, type_gaps
from engine.export.nearest import nearest_policy
from engine.export.patches import bullmq, celery, sidekiq, sqs, temporal
from engine.export.patches.dialect import Edit, Side
from engine.export.patches.pools import pool_cautions, pool_sizes
from engine.export.settings import Change, Place, Settings, by_name, differences
from engine.export.target import Configuration, Target
from engine.export.text import printable, quoted
from engine.presets import preset
from engine.spec.policy import Policy
from engine.spec.retry import BACKOFF_KEYS, Retry
from engine.spec.scenario import JobType
from engine.units import listed

DIALECTS = {
    "celery": celery.DIALECT,
    "sidekiq": sidekiq.DIALECT,
    "bullmq": bullmq.DIALECT,
    "sqs": sqs.DIALECT,
    "temporal": temporal.DIALECT,
}


class Patch(Document):
    def __init__(self, chosen: Candidate, target: Target, baseline: Candidate) -> None:
        super().__init__(Fleet(chosen.policy, chosen.setup), chosen.name)
        self.target, self.system, self.title = target, target.name.partition("-")[0], preset(target.name).title
        self.version, self.file_name, self.comment = target.version, target.file_name, target.comment
        self.baseline, self._dialect = baseline.name, DIALECTS[self.system]
        old = Fleet(baseline.policy, baseline.setup)
        scenario = chosen.setup and chosen.setup.resolved
        is_unnamed = scenario and scenario.scenario.evidence and list(scenario.type_names) == [JobType().name]
        self._stand_in = JobType().name if is_unnamed else None
        queues = list(dict.fromkeys([*old.queues, *self.fleet.queues]))
        # With no scenario, the only tasks that are known are those that a policy names.
        others = {} if chosen.setup else {f"any other task in {queue}": queue for queue in queues}
        tasks = dict.fromkeys([*old.queue_of_type, *self.fleet.queue_of_type], "default") | others
        self._before, self._after = (
            Side(Configuration(nearest_policy(fleet, target), fleet), tasks | fleet.queue_of_type, served)
            for fleet, served in ((old, old.queues if chosen.setup else queues), (self.fleet, queues))
        )

    @cached_property
    def nearest(self) -> Policy:
        return self._after.configuration.policy

    @cached_property
    def _edit(self) -> Edit:
        before, after = self._dialect.settings(self._before), self._dialect.settings(self._after)
        self._forget_waits(before, after)
        sizes = pool_sizes(self._before.configuration.fleet, self.fleet)
        changes = [*self._dialect.refine(differences(before, after)), *sizes]
        return Edit(changes, self._before, self._after, self._stand_in)

    def _forget_waits(self, before: Settings, after: Settings) -> None:
        """Where the system's settings cannot give the baseline's waits, the nearest ones are not what the task has."""
        for task in self._with_own_waits:
            for settings in (before, after) if self._keeps_waits(task) else (before,):
                place = Place("task", task)
                settings[place] = {key: each for key, each in settings.get(place, {}).items() if not each.is_wait}

    @cached_property
    def _with_own_waits(self) -> dict[str, Retry]:
        waits = {task: retry_after_errors(self._before.wanted(task)) for task in self._before.tasks}
        return {
            task: retry
            for task, retry in waits.items()
            if retry.max_attempts != 1 and not same_waits(retry, self._before.tasks[task].retry)
        }

    def _keeps_waits(self, task: str) -> bool:
        old, new = (side.wanted(task).retry.model_dump(include=BACKOFF_KEYS) for side in (self._before, self._after))
        return old == new

    @cached_property
    def changes(self) -> list[Change]:
        return self._edit.changes

    def overview(self) -> Iterator[str]:
        for place, changes in groupby(self.changes, lambda change: change.place):
            yield f"- {place.title}:"
            yield from (f"    {f'{c.key} = ' * (c.key != 'workers')}{c.new.shown} ({c.was})" for c in changes)

    @cached_property
    def _task_gaps(self) -> dict[str, tuple[list[Gap], list[Gap]]]:
        """For each task, the baseline's and the policy's."""
        return {
            task: (self._gaps_of(self._before, task), self._gaps_of(self._after, task)) for task in self._after.tasks
        }

    def _gaps_of(self, side: Side, task: str) -> list[Gap]:
        fleet, queue = side.configuration.fleet, side.queue_of_task[task]
        gaps = list(rule_gaps(side.wanted(task), side.tasks[task], self.target))
        if task in fleet.policy.types:
            shared = list(rule_gaps(fleet.policy.rules_for(queue), side.of_queues[queue], self.target))
            own = type_gaps([gap for gap in gaps if gap not in shared], fleet, queue, task, self.target)
            gaps = [gap for gap in gaps if gap in shared] + own
        leaves_waits = task in self._with_own_waits and self._keeps_waits(task)
        return [gap for gap in gaps if not (gap.key == "retry" and leaves_waits)]

    @cached_property
    def _policy_gaps(self) -> tuple[list[Gap], list[Gap]]:
        old, new = (side.configuration for side in (self._before, self._after))
        return policy_gaps(old.fleet, old.policy, self.target), policy_gaps(new.fleet, new.policy, self.target)

    @cached_property
    def gaps(self) -> list[Gap]:
        """What the baseline has too is already done some other way, and is no part of the change."""
        tasks_of: dict[Gap, list[str]] = {}
        for task, (old, new) in self._task_gaps.items():
            for gap in _added(old, new):
                tasks_of.setdefault(gap, []).append(task)
        gaps = _added(*self._policy_gaps)
        for gap, tasks in tasks_of.items():
            is_shared = len(tasks) == len(self._task_gaps)
            gaps += [gap] if is_shared else [replace(gap, key=f"types.{quoted(task)}.{gap.key}") for task in tasks]
        return gaps

    def _dropped(self) -> Iterator[str]:
        """What the baseline does by other means, and the policy does no more."""
        tasks_of: dict[tuple[str, str], list[str]] = {}
        for task, (old, new) in self._task_gaps.items():
            for gap in _ended(old, new):
                if gap.key != "retry":
                    tasks_of.setdefault((gap.key, gap.wanted), []).append(quoted(task))
        places = {key: f" for {listed(tasks, most=12)}" for key, tasks in tasks_of.items()}
        places |= {(gap.key, gap.wanted): "" for gap in _ended(*self._policy_gaps)}
        for (key, value), tasks in places.items():
            yield f"{key} is no longer {value}{tasks}. No setting of {self.title} gave that, so change whatever does."
        for task in self._with_own_waits:
            if not self._keeps_waits(task) and self._after.tasks[task].retry.max_attempts != 1:
                yield (
                    f"No setting of {self.title} gives exactly the present waits of {quoted(task)}: "
                    f"{describe_backoff(self._before.wanted(task).retry)}. If its own code chooses them, change that."
                )

    @cached_property
    def cautions(self) -> list[str]:
        by_hand = [*self._dropped(), *pool_cautions(self._before.configuration.fleet, self.fleet, self.changes)]
        if self._stand_in and by_name(self.changes, "task"):
            by_hand.append(f"The model has no task names, so {quoted(self._stand_in)} stands for each of your tasks.")
        return list(dict.fromkeys([*self._dialect.cautions(self._edit), *by_hand]))

    @cached_property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._dialect.notes(self._edit))) if self.changes else []

    @cached_property
    def code(self) -> str:
        """A pool's changes are comments, since they must not reach other workers."""
        lines = [self._dialect.write(self._edit)]
        for pool, changes in by_name(self.changes, "pool").items():
            lines += ["", f"{self.comment} The pool {quoted(pool)}:"]
            for change in changes:
                is_size = change.key == "workers"
                line = f"Run it as {change.new.text}" if is_size else self._dialect.pool_line(change)
                lines.append(f"{self.comment}   {printable(line)}  # {change.was}")
        return "\n".join(lines)


def _added(old: list[Gap], new: list[Gap]) -> list[Gap]:
    had = {(gap.key, gap.wanted) for gap in old}
    return [gap for gap in new if (gap.key, gap.wanted) not in had]


def _ended(old: list[Gap], new: list[Gap]) -> list[Gap]:
    keys = {gap.key for gap in new}
    return [gap for gap in old if gap.key not in keys]
