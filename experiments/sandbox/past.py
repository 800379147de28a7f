"""What has happened in a sandbox so far, as a scenario."""

from bisect import bisect_left

from engine.spec.incidents import Resize
from engine.spec.scenario import JobType, Scenario
from engine.spec.values import microseconds
from experiments.sandbox.action_log import ActionLog, LoggedAction
from experiments.sandbox.transactions import SandboxTransaction


def scenario_so_far(action_log: ActionLog, now_us: int) -> Scenario:
    """Without the traced jobs and the scripted incidents that are still to come."""
    scenario, count = action_log.scenario(now_us), len(action_log.own.incidents)
    # A trace's load moves the incidents that it was recorded in, so the resolved ones have the true times.
    scripted = zip(action_log.own.incidents, action_log.base.resolved.scenario.incidents[:count], strict=True)
    # A resize sets its pool's largest size from time 0, so even a later one has shaped the past.
    to_come = {own for own, timed in scripted if microseconds(timed.at) > now_us and not isinstance(own, Resize)}
    incidents = tuple(each for each in scenario.incidents if each not in to_come)
    return _with_trace_so_far(scenario.model_copy(update={"incidents": incidents}), action_log, now_us)


def _with_trace_so_far(scenario: Scenario, action_log: ActionLog, now_us: int) -> Scenario:
    resolved, source = action_log.base.resolved, scenario.trace
    played = resolved.trace
    # A resampled trace ends with the scenario's duration.
    if played is None or played.how.resample or microseconds(played.last_arrival) <= now_us:
        return scenario
    recorded_us = int(now_us * played.load)
    if not isinstance(source, tuple) and played.trace.at_us.min() <= recorded_us:
        return scenario.model_copy(update={"trace": source.model_copy(update={"length": (recorded_us + 1) / 1e6})})
    rows = tuple(
        row.model_copy(update={"type": row.type or played.default_type})
        for row in (source if isinstance(source, tuple) else ())
        if microseconds(row.at) <= recorded_us
    )
    # The policy or an action may name a job type that only the later rows have.
    declared = {each.name: each for each in scenario.job_types}
    job_types = tuple(declared.get(name) or JobType(name=name) for name in resolved.type_names)
    return scenario.model_copy(update={"trace": rows, "job_types": job_types})


def without_sent_back(txn: SandboxTransaction) -> ActionLog:
    """The log without the dead letters that were sent back: another policy may not lose those jobs at all."""
    sandbox = txn.sandbox
    actions = list(sandbox.actions.defer("body").filter(number__lt=txn.action_log.count))
    sent_back = [action.job for action in actions if action.resends is not None and action.job is not None]
    if not sent_back:
        return txn.action_log
    gone, lines = set(sent_back), list[LoggedAction]()
    for action in actions:
        named = action.keys.get("job")
        if action.resends is None and named not in gone:
            # Jobs are numbered in order of arrival, so those that came later move up.
            renumbered = {} if named is None else {"job": named - bisect_left(sent_back, named)}
            lines.append((action.at_us, action.kind, action.keys | renumbered))
    return ActionLog.of(sandbox.definition, sandbox.length_us).followed_by(lines)
