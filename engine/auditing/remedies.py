"""The smallest change with which a set-up survives a fault, and is no worse against any other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby

from engine.auditing.breaking_points import BreakingPoint
from engine.auditing.catalogue import active_types
from engine.auditing.faults import Fault, NoFault
from engine.auditing.levers import Lever, Levers
from engine.auditing.probing import Criteria, Prober, Trial
from engine.auditing.setups import Setup
from engine.searching.edges import Answer, between_numbers, find_edge
from engine.searching.steps import Steps, together
from engine.spec.errors import SpecError

MAX_SETTINGS = 3
MAX_REJECTED = 2
GAIN = 0.7  # A setting that is not enough alone is kept if it leaves at most this share of the harm or the delay.
SLACK = 0.9  # A breaking point is known only to 5%, and chance moves it a little more.
MUCH_MORE = 2


@dataclass(frozen=True)
class Goal:
    fault: Fault
    size: float
    only_harm: bool = False  # Requirements on time are given up.
    smaller: float | None = None  # A size that breaks it now, since surviving a larger one proves nothing of that.

    def is_met(self, trial: Trial) -> bool:
        return not (trial.does_harm if self.only_harm else trial.breaches)


@dataclass(frozen=True)
class Cure:
    setup: Setup
    goal: Goal
    worsens: Fault | None = None


def pulled(setup: Setup, steps: Sequence[tuple[Lever, float]]) -> Setup:
    return reduce(Setup.changed, (lever.at(step) for lever, step in steps), setup)


def least_steps(
    setup: Setup, levers: Sequence[Lever], holds: Callable[[Setup, bool], Steps[Answer]], lowest: int = 0
) -> Steps[Setup | None]:
    """From all the levers at their strongest, take each back as far as it still holds. The first goes last."""
    steps: list[tuple[Lever, float]] = [(lever, len(lever.values)) for lever in levers]

    is_hopeless = False

    def ask(place: int, step: float, is_thorough: bool) -> Steps[Answer]:
        nonlocal is_hopeless
        if is_hopeless:
            return Answer(False, True)
        changed = pulled(setup, [*steps[:place], (levers[place], step), *steps[place + 1 :]])
        answer = yield from holds(changed, is_thorough)
        if is_thorough and not answer.happens:  # One run may have flattered the strongest too.
            is_hopeless = not (yield from holds(pulled(setup, steps), True)).happens
        return Answer(answer.happens, answer.is_final or not answer.happens)

    for place, lever in reversed(list(enumerate(levers))):
        most = len(lever.values)
        rising = [lowest, *(2**power for power in range(most.bit_length()))]
        step = (yield from find_edge(sorted({*rising, most}), partial(ask, place), between_numbers)).at
        if step is None or is_hopeless:
            return None
        steps[place] = lever, step
    return pulled(setup, steps)


class Remedies:
    """`points` are those of today's set-up, which a change must not make worse."""

    def __init__(self, prober: Prober, criteria: Criteria, points: Sequence[BreakingPoint]) -> None:
        self._prober, self._criteria, self._points = prober, criteria, points

    def trial(self, setup: Setup, goal: Goal, is_thorough: bool) -> Steps[Trial]:
        trial = yield from self._prober.trial(setup, goal.fault, goal.size, self._criteria, is_thorough)
        if goal.smaller and goal.smaller < goal.size and goal.is_met(trial):
            smaller = yield from self._prober.trial(setup, goal.fault, goal.smaller, self._criteria, False)
            if not goal.is_met(smaller):
                smaller = yield from self._prober.trial(setup, goal.fault, goal.smaller, self._criteria, True)
            return trial if goal.is_met(smaller) else smaller
        return trial

    def holds(self, goal: Goal, setup: Setup, is_thorough: bool) -> Steps[Answer]:
        trial = yield from self.trial(setup, goal, is_thorough)
        return Answer(goal.is_met(trial), trial.is_final)

    @property
    def has_requirements(self) -> bool:
        return bool(self._criteria.requirements)

    def all_hold(self, setup: Setup, goals: Sequence[Goal]) -> Steps[bool]:
        if not _can_run(setup):
            return False
        for is_thorough in (False, True):
            answers = yield from together(self.holds(goal, setup, is_thorough) for goal in goals)
            if not all(each.happens for each in answers):
                return False
        return True

    def find(self, start: Setup, goal: Goal, may_repair: bool = True) -> Steps[Cure | None]:
        """Failing one that makes nothing worse, the first that does."""
        kept: list[Lever] = []
        rejected: list[Cure] = []
        trial = yield from self.trial(start, goal, False)
        if goal.is_met(trial):
            trial = yield from self.trial(start, goal, True)
        if goal.is_met(trial):
            return Cure(start, goal)
        for _ in range(MAX_SETTINGS):
            base, used = _strongest(start, kept), {lever.name for lever in kept}
            levers = (each for each in Levers(self._prober.peak, base, goal.fault, trial) if each.name not in used)
            moves = list({name: list(group) for name, group in groupby(levers, lambda each: each.name)}.values())
            moves = [move for move in moves if _can_run(_strongest(base, move))]
            trials = yield from together(self.trial(_strongest(base, move), goal, False) for move in moves)
            for move in (move for move, each in zip(moves, trials, strict=True) if goal.is_met(each)):
                if setup := (yield from least_steps(start, [*move, *kept], partial(self.holds, goal))):
                    cure = yield from self._checked(setup, goal, may_repair)
                    if cure.worsens is None:
                        return cure
                    rejected.append(cure)
                if len(rejected) >= (MAX_REJECTED if may_repair else 1):
                    return rejected[0]
            gains = [(each, move) for move, each in zip(moves, trials, strict=True) if _is_gain(each, trial, goal)]
            if not gains:
                break
            trial, move = min(gains, key=lambda pair: (pair[0].has("lost", "duplicates"), pair[0].badness))
            kept += move
        return rejected[0] if rejected else None

    def _checked(self, setup: Setup, goal: Goal, may_repair: bool) -> Steps[Cure]:
        """A change that makes one other thing worse gets a second change for that, if one is found."""
        if not (worse := (yield from self._worsened(setup, goal.fault))):
            return Cure(setup, goal)
        repair = (yield from self.find(setup, worse[0], may_repair=False)) if may_repair else None
        is_repaired = repair and repair.setup is not setup and not repair.worsens
        if repair and is_repaired and (yield from self.all_hold(repair.setup, [goal])):
            return Cure(repair.setup, goal)
        return Cure(setup, goal, worse[0].fault)

    def _worsened(self, setup: Setup, cured: Fault) -> Steps[list[Goal]]:
        """What today's set-up meets and this one does not."""
        calm = Goal(NoFault(None, active_types(self._prober.peak)), 1)
        kept = [(calm, _has_breach), *(_to_keep(each) for each in self._points if each.fault != cured)]
        found = yield from together(self._breaks(setup, goal, is_bad) for goal, is_bad in kept)
        return [goal for (goal, _), is_worse in zip(kept, found, strict=True) if is_worse]

    def _breaks(self, setup: Setup, goal: Goal, is_bad: Callable[[Trial], bool]) -> Steps[bool]:
        """One run can clear it, except of harm with no fault, which would come every day."""
        for is_thorough in (True,) if isinstance(goal.fault, NoFault) else (False, True):
            if not is_bad((yield from self.trial(setup, goal, is_thorough))):
                return False
        return True


def _to_keep(point: BreakingPoint) -> tuple[Goal, Callable[[Trial], bool]]:
    """The size at which a change is tried, and what would show it to be worse there."""
    if point.holds is None:
        assert point.breaks is not None
        return Goal(point.fault, point.breaks.size), partial(_is_much_worse, point.breaks)
    size = point.holds.size * SLACK if point.breaks else min(point.aim, point.holds.size)
    if point.fault.unit not in ("factor", "seconds"):
        size = max(math.floor(size), 1) if point.fault.unit == "jobs" else math.ceil(size)
    elif point.fault.unit == "factor":
        size = max(size, min(point.holds.size, 1))
    return Goal(point.fault, size), _has_breach


def _strongest(setup: Setup, levers: Sequence[Lever]) -> Setup:
    return pulled(setup, [(lever, len(lever.values)) for lever in levers])


def _can_run(setup: Setup) -> bool:
    try:
        return bool(setup.cell)
    except SpecError:
        return False


def _has_breach(trial: Trial) -> bool:
    return bool(trial.breaches)


def _is_gain(new: Trial, old: Trial, goal: Goal) -> bool:
    (was_stuck, had_harm, had_strain), (is_stuck, harm, strain) = old.badness, new.badness
    is_quicker = harm <= had_harm and is_stuck <= was_stuck and strain < GAIN * had_strain and not goal.only_harm
    is_another = not new.has(*(each.kind for each in old.breaches), "stopped")
    return not goal.is_met(new) and (harm < GAIN * had_harm or is_stuck < was_stuck or is_quicker or is_another)


def _is_much_worse(old: Trial, new: Trial) -> bool:
    (was_stuck, had_harm, _), (is_stuck, harm, _) = old.badness, new.badness
    return is_stuck > was_stuck or harm > MUCH_MORE * had_harm + 1
