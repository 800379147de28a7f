"""Settings that clash or do nothing, pointed out before a run in plain words with the remedy."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count
from math import gcd

from engine.explain.advice.clashes import clashes
from engine.explain.advice.idle_policy import idle_in_policy
from engine.explain.advice.idle_rules import idle_rules
from engine.explain.advice.idle_scenario import idle_in_scenario, trace_remarks
from engine.explain.advice.job_groups import job_groups
from engine.planning.cells import Cell, is_today, overrides_of
from engine.planning.plan import Plan
from engine.planning.replications import fewer_than_usual
from engine.spec.errors import KeyPath, Problem
from engine.spec.layering import dotted
from engine.spec.parsing import to_data
from engine.units import counted, listed

MAX_CELLS_EXAMINED = 200
MAX_ROUTES_EXAMINED = 10_000
MAX_REPEATS = 5


def advise(plan: Plan) -> list[Problem]:
    """One piece of advice for each key at fault. A key that matters in any cell is not said to do nothing."""
    clashing: dict[KeyPath, Problem] = {}
    of_traces: dict[Problem, None] = {}
    idle: dict[KeyPath, dict[KeyPath, Problem]] = {}  # Of the scenario, and of each policy.
    for cell in _sample(plan.cells):
        setup, groups = cell.setup, job_groups(cell.setup)
        of_traces |= dict.fromkeys(trace_remarks(setup.resolved))
        for problem in clashes(setup, groups):
            clashing.setdefault(problem.path, _in_cell(cell, problem))
        of_policy = (_in_cell(cell, each) for each in (*idle_rules(groups), *idle_in_policy(setup)))
        for owner, problems in ((("scenario",), idle_in_scenario(setup)), (setup.path, of_policy)):
            found = {problem.path: problem for problem in problems}
            idle[owner] = {path: problem for path, problem in idle.get(owner, found).items() if path in found}
    fewer = fewer_than_usual(plan.experiment.replications, plan.replications)
    unused = _one_for_each_cause(problem for found in idle.values() for problem in found.values())
    of_keys = _with_few_repeats(clashing | {each.path: each for each in unused})
    return [*filter(None, [fewer]), *of_traces, *_out_of_reach(plan), *_overridden_changes(plan), *of_keys]


def _out_of_reach(plan: Plan) -> Iterator[Problem]:
    """An imported policy has most of its settings by job type, where a key for the whole policy changes nothing."""
    vary = plan.experiment.vary
    for key in vary:
        for policy in plan.experiment.policies:
            if own := {name: each for (_, name), each in overrides_of(policy, key).items() if each not in vary}:
                remedy = f'To reach one, vary "{next(iter(own.values()))}".'
                message = f'It does not reach {listed(list(own))}, for which "{policy.name}" sets a value. {remedy}'
                yield Problem(("vary", key), message)
                break


def _overridden_changes(plan: Plan) -> Iterator[Problem]:
    """The same for a policy that differs from `today` in such a key."""
    policies = plan.experiment.policies
    if (today := next((each for each in policies if is_today(each.name)), None)) is None:
        return
    present = dict(dotted(to_data(today)))
    for index, policy in enumerate(policies[:MAX_CELLS_EXAMINED]):
        shared = {key: value for key, value in to_data(policy).items() if key not in ("types", "queues")}
        for key in (key for key, value in dotted(shared) if value != present.get(key)):
            if own := [name for _, name in overrides_of(policy, f"policy.{key}")]:
                message = (
                    f'In "{policy.name}", {key} does not reach {listed(own)}, whose own value wins. Change it there.'
                )
                yield Problem(("policies", index, *key.split(".")), message)


def _sample(cells: list[Cell]) -> list[Cell]:
    """Of a large sweep, evenly spaced cells. The stride shares no factor with an axis, so it meets all its values."""
    most = min(MAX_CELLS_EXAMINED, max(MAX_ROUTES_EXAMINED // len(cells[0].setup.routes), 8))
    stride = next(each for each in count(-(-len(cells) // most)) if gcd(each, len(cells)) == 1)
    return [*cells[:-1:stride], cells[-1]]


def _in_cell(cell: Cell, problem: Problem) -> Problem:
    return Problem(problem.path, f'In "{cell.name}", {problem.message}')


def _one_for_each_cause(problems: Iterable[Problem]) -> Iterable[Problem]:
    """Of the keys of one table that do nothing for the same reason, the first."""
    first: dict[tuple[KeyPath, str], Problem] = {}
    for problem in problems:
        first.setdefault((problem.path[:-1], problem.message), problem)
    return first.values()


def _with_few_repeats(problems: dict[KeyPath, Problem]) -> Iterator[Problem]:
    """The same words for hundreds of job types would bury all other advice."""
    totals, seen = Counter(each.message for each in problems.values()), Counter[str]()
    for path, problem in problems.items():
        seen[problem.message] += 1
        more = totals[problem.message] - MAX_REPEATS
        if seen[problem.message] == MAX_REPEATS and more:
            yield Problem(path, f"{problem.message} The same goes for {counted(more, 'more key')}.")
        elif seen[problem.message] <= MAX_REPEATS:
            yield problem
