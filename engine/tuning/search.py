"""Which runs to make next: a pattern search from both sides of the requirements, with racing.

Every cell is first tried on one replication. Steps are taken from the best cell that may meet the requirements, and
from the better-looking cell that comes closest to them; they halve each time. Only a cell that still leads when its
neighbours have been tried gets more replications.
"""

import math
from dataclasses import replace
from random import Random

from pydantic import BaseModel

from engine.results.comparing import MIN_LEAD
from engine.results.contest import COSTS, INDIFFERENCE
from engine.results.result import Samples
from engine.searching.outcome import Outcome
from engine.spec.limits import SizeLimits
from engine.tuning.misses import Attempt, misses
from engine.tuning.result import TuningResult
from engine.tuning.space import FINALISTS, Space
from engine.tuning.standings import Judge, Standing, Trial

WORTH_A_LOOK = MIN_LEAD / 2
SAFER = 0.85  # A safer finalist has at most this share of the leader's strain.
DEARER = (0.1, 0.3)  # Than the leader, and than any cell that failed.
MAX_CONFIRMATIONS = 4
PATIENCE = 40  # New cells for each dimension, with no gain, after which the search ends.


class SearchStep(BaseModel):
    """These cells, on the replications from `start` up to `stop`."""

    indexes: list[int]
    start: int = 0
    stop: int = 1
    level: int = 0
    is_final: bool = False


class Unmet(BaseModel):
    """A finalist that could not be chosen."""

    name: str
    attempt: Attempt
    score: float
    reason: str
    is_undecided: bool
    has_met: bool  # It is out for another reason than the requirements.


class Measuring(BaseModel):
    """The search has ended, and the headroom of its best cell is being found."""

    result: TuningResult
    samples: list[Samples]  # Of its cells, whose JSON leaves them out.
    outcomes: dict[str, Outcome] = {}
    runs: int = 0


class SearchState(BaseModel):
    """All that a search knows, so that any process can carry it on."""

    budget: int
    limits: SizeLimits
    step: SearchStep = SearchStep(indexes=[])
    steps: int = 0
    runs: int = 0
    trials: list[Trial] = []
    refused: list[int] = []  # Cells whose values do not go together.
    failed: list[int] = []  # Finalists that were not shown to meet the requirements on fresh replications.
    undecided: list[int] = []  # Those of them that may meet the requirements after all.
    is_capped: bool = False  # The user set the budget or the replications, so that confirming stays within it.
    confirming_work: float = 0  # Spent on further looks at finalists,
    extra_runs: int = 0  # whose runs come on top of a default budget.
    confirmations: int = 0
    fresh_used: int = 0  # Replications, by all of those.
    favourite: int | None = None  # The first finalist of the last one.
    held: int | None = None  # Its best, if any met the requirements.
    leader: int | None = None
    last_gain: int = 0  # How many cells had been tried when the leader last changed.
    is_cut_short: bool = False
    unmet: dict[int, Unmet] = {}
    measuring: Measuring | None = None


class Search:
    def __init__(self, space: Space, state: SearchState) -> None:
        self._space, self._state = space, state
        self._replications = space.replications
        self.judge = Judge(space.sample, self._replications)

    @property
    def _runs_left(self) -> int:
        state = self._state
        return state.budget + state.extra_runs - self._space.confirming_runs - state.runs

    def standings(self) -> list[Standing]:
        """A cell that missed the requirements on fresh replications is out, whatever its other runs say."""
        return [
            replace(each, is_hopeful=False, strain=max(each.strain, 1))
            if each.trial.index in self._state.failed
            else each
            for each in self.judge.standings(self._state.trials)
        ]

    def closest_first(self, standings: list[Standing]) -> list[Standing]:
        found = misses(self._space.sample.requirements, [each.attempt for each in standings])
        return [standings[n] for n in sorted(range(len(found)), key=lambda n: (found[n], standings[n].score))]

    def _rng(self) -> Random:
        # Only `random()` is used, whose sequence Python keeps from version to version.
        return Random(self._space.experiment.scenario.seed << 32 | self._state.steps)

    def first_step(self) -> SearchStep:
        space = self._space
        count = max(2, min(3 * len(space.grid.dimensions), self._runs_left // 5))
        cells = self._untried([space.middle, *space.spread(count, self._rng())]) or space.examples[:count]
        return SearchStep(indexes=cells)

    def next_step(self) -> SearchStep | None:
        """None once the finalists are ready to be confirmed."""
        if step := self._exploring():
            return step
        trials = {trial.index: trial for trial in self._state.trials}
        return next(filter(None, (self._repeating(trials[index]) for index in self.finalists())), None)

    def _repeating(self, trial: Trial) -> SearchStep | None:
        """Double its replications, as far as the experiment's number and the budget allow."""
        count = len(trial.rows)
        stop = min(2 * count, 1 if trial.is_exact or trial.stopped else self._replications, count + self._runs_left)
        return SearchStep(indexes=[trial.index], start=count, stop=stop) if stop > count else None

    def _exploring(self) -> SearchStep | None:
        state, rng = self._state, self._rng()
        standings = self.standings()
        ranked = _best_first(self.judge.contenders(standings))
        leader = ranked[0] if ranked else None
        if leader and leader.is_complete and leader.trial.index != state.leader:
            state.leader, state.last_gain = leader.trial.index, len(state.trials)
        # Enough is kept back to bring one cell up to all its replications.
        room = self._runs_left - (0 if leader and leader.is_complete else self._replications - 1)
        is_likely = leader and (leader.strain <= 1 or leader.is_complete)
        if leader and is_likely and room > 0 and (step := self._step_from(leader, rng, room)):
            return step
        if leader and not leader.is_complete:
            step = self._repeating(leader.trial)
            state.is_cut_short = step is None
            return step
        if room <= 0:
            state.is_cut_short = len(state.trials) - state.last_gain < 4 * len(self._space.grid.dimensions)
            return None
        if len(state.trials) - state.last_gain >= PATIENCE * len(self._space.grid.dimensions) * (1 if leader else 2):
            return None
        return self._look_further(standings, ranked, rng, room)

    def _look_further(
        self, standings: list[Standing], ranked: list[Standing], rng: Random, room: int
    ) -> SearchStep | None:
        """Step from the near misses that would beat the leader, from the runners-up, and now and then from nowhere."""
        contending = {each.trial.index for each in ranked}
        bar = _improved(ranked[0].score) if ranked else float("inf")
        near = [each for each in standings if each.trial.index not in contending and each.score < bar]
        near = sorted(near, key=lambda each: (max(each.strain, 1), each.harms)) if ranked else self.closest_first(near)
        phase = self._state.steps % 5
        if phase == 4 and (cells := self._untried(self._space.spread(len(self._space.grid.dimensions), rng))):
            return SearchStep(indexes=cells[:room])
        for centre in [*ranked, *near] if phase == 2 else [*near, *ranked]:
            if step := self._step_from(centre, rng, room):
                return step
        cells = self._untried(self._space.spread(PATIENCE, rng))
        return SearchStep(indexes=cells[: min(room, 4)]) if cells else None

    def _step_from(self, centre: Standing, rng: Random, room: int) -> SearchStep | None:
        trial = centre.trial
        while trial.level < self._space.levels:
            level, trial.level = trial.level, trial.level + 1
            if cells := self._untried(self._space.neighbours(trial.index, level, rng)):
                return SearchStep(indexes=cells[:room], level=level)
        return None

    def _untried(self, indexes: list[int]) -> list[int]:
        known = {trial.index for trial in self._state.trials}.union(self._state.refused)
        new = [index for index in dict.fromkeys(indexes) if index not in known]
        self._state.refused += [index for index in new if not self._space.can_run(index)]
        return [*filter(self._space.can_run, new)]

    def finalists(self) -> list[int]:
        """The two best, and one with room to spare in case they were lucky. Failing those, the closest."""
        standings = self.standings()
        ranked = _best_first(self.judge.contenders(standings))
        likely = [each for each in ranked if each.strain <= 1]
        closest = sorted(standings, key=lambda each: (each.strain, each.score))
        if not ranked:
            chosen = self.closest_first(standings)
        elif self._state.confirmations == MAX_CONFIRMATIONS - 1:
            safest = min(ranked, key=lambda each: (each.strain, -each.score))
            chosen = [safest, *self._safer(likely, standings), *ranked]
        else:
            # After a disappointment, the cell that did hold takes part again.
            held = [each for each in standings if each.trial.index == self._state.held]
            safer = self._safer(likely, standings)
            quicker = self._quicker(likely, ranked[0])
            second = held or ([*safer[:1], *quicker] if likely and not likely[0].strain else quicker or ranked[1:2])
            # A verdict would prefer a cell that is as good and does less harm, though few runs cannot show it.
            level = [each for each in likely if each.score <= ranked[0].score + 2 * MIN_LEAD * abs(ranked[0].score)]
            mildest = min(level, key=lambda each: each.harms, default=ranked[0])
            second = [mildest, *held] if mildest.harms < ranked[0].harms else second
            third = likely[:1] if likely and likely[0] not in (ranked[0], *second) else []
            chosen = [ranked[0], *second, *third, *safer, *likely, *ranked, *closest]
        indexes = dict.fromkeys(each.trial.index for each in chosen)
        return [index for index in indexes if index not in self._state.failed][:FINALISTS]

    def _quicker(self, likely: list[Standing], leader: Standing) -> list[Standing]:
        """The quickest cell that is level with the leader, if it is quicker. Equal fleets often tie on cost."""
        level = (each for each in likely if _improved(each.score) <= leader.score)
        savings = [(self.judge.time_saved(each.trial, leader.trial), each) for each in level]
        saved, quickest = max(savings, key=lambda pair: pair[0], default=(0, leader))
        return [quickest] if saved > MIN_LEAD else []

    def _safer(self, likely: list[Standing], standings: list[Standing]) -> list[Standing]:
        """Cells with more room to spare than the first. Under a limit of 0 all look alike, so dearer ones stand in."""
        if not likely or likely[0].strain > 0:
            return [each for each in likely if each.strain < SAFER * likely[0].strain]
        failed = (each for each in standings if each.trial.index in self._state.failed)
        bar = max(map(self._expense, (likely[0], *failed)))
        dearer = ([each for each in likely if self._expense(each) - bar > share * abs(bar)] for share in DEARER)
        return [cells[0] for cells in dearer if cells]

    def _expense(self, standing: Standing) -> float:
        return standing.score if self._space.sample.objective.name in COSTS else standing.trial.price or 0

    def is_worth_resuming(self) -> bool:
        """After a confirmation in which some finalist missed the requirements."""
        ranked = _best_first(self.judge.contenders(self.standings()))
        if not ranked or self._state.held is None:
            return bool(ranked)
        # The last confirmation is kept for when none has held.
        has_turn = self._state.confirmations + 2 < MAX_CONFIRMATIONS
        has_room = self._runs_left >= 0 or not self._state.is_capped
        return has_turn and has_room and ranked[0].trial.index != self._state.held


def _improved(score: float) -> float:
    return score - WORTH_A_LOOK * abs(score)


def _best_first(standings: list[Standing]) -> list[Standing]:
    """By score, except that of those about level with the best, the cheapest, the proven and the safest go first."""
    best = min((each.score for each in standings), default=0)
    level = [each for each in standings if _improved(each.score) <= best]
    level.sort(key=lambda each: (not each.is_complete, 0 if each.is_complete else max(each.strain, 0.7), each.score))
    about_least = min(map(_price, level), default=0) * (1 + INDIFFERENCE)
    level.sort(key=lambda each: max(_price(each), about_least))
    return level + sorted((each for each in standings if _improved(each.score) > best), key=lambda each: each.score)


def _price(standing: Standing) -> float:
    """One that may not keep up, or has looked short of the requirements on all its runs, is no saving."""
    price = standing.trial.price
    return math.inf if price is None or (standing.is_complete and standing.strain > 1) else price
