"""What the runs so far say of each cell: how good it looks, and whether it can still meet the requirements.

Only sums, products and square roots are used, so that every machine makes the same choices.
"""

import math
from dataclasses import dataclass
from statistics import median

from pydantic import BaseModel

from engine.planning.harms import HARMS
from engine.planning.plan import Plan
from engine.results.comparing import MIN_LEAD
from engine.results.contest import COSTS, guarded
from engine.results.statistics import paired_difference, t_quantile
from engine.spec.goals import strain_of
from engine.tuning.misses import Attempt

# A row of figures: these, a share for each harm, and then one for each requirement.
OBJECTIVE, COST, LATENCY, LOST, JOBS, FIRST_HARM = range(6)
FIRST_REQUIRED = FIRST_HARM + len(HARMS)
Row = list[float | None]

DOUBT = 1.3  # Standard errors by which a cell may look too slow, and still get more runs.
USUAL_SPREAD = 0.15  # Of a figure between replications, as a share of it, until some cell shows its own.
HOPELESS = 1e18


class Trial(BaseModel):
    """A cell and its runs, which are always its first replications: so any two cells' runs pair up."""

    index: int
    name: str
    level: int  # Of the next steps to take from it.
    is_exact: bool  # There is no chance in it, so one run tells all.
    stopped: bool = False
    overloaded: bool = False
    price: float | None = None  # What it costs in its first run, if it keeps up and the objective is not a cost.
    rows: list[Row] = []


@dataclass(frozen=True)
class Standing:
    trial: Trial
    score: float  # The objective, signed so that lower is better.
    strain: float  # The worst requirement's figure over its limit: above 1 misses it.
    is_hopeful: bool
    is_complete: bool
    attempt: Attempt
    harms: list[float]  # Shares of workflows lost, and of jobs lost or duplicated, where no requirement bounds them.

    def is_ahead_of(self, score: float) -> bool:
        return score == math.inf or self.score < score - MIN_LEAD * abs(score)

    @property
    def looks_met(self) -> bool:
        """A cell whose objective cannot be measured is no hope, but may still meet the requirements."""
        return self.strain <= 1 and (self.is_hopeful or self.score == HOPELESS)


class Judge:
    def __init__(self, plan: Plan, replications: int) -> None:
        self._replications, self._requirements = replications, plan.requirements
        self._sign = 1 if plan.objective.metric.better == "lower" else -1
        self._must_keep_up = plan.objective.name in COSTS or plan.experiment.margin > 0
        self._harms = [FIRST_HARM + HARMS.index(name) for name in guarded(plan)]
        self._margin = t_quantile(0.05, replications - 1) / math.sqrt(replications) if replications > 1 else 0
        self._more_harm: dict[tuple[int, int, int, int], bool] = {}
        self._moments: dict[tuple[int, int], list[tuple[float, float]]] = {}

    def moments(self, trial: Trial, count: int | None = None) -> list[tuple[float, float]]:
        """The mean and deviation of each figure over its first runs. NaN where a run had nothing to measure."""
        key = trial.index, count or len(trial.rows)
        if key not in self._moments:
            self._moments[key] = [_moments(column) for column in zip(*trial.rows[:count], strict=True)]
        return self._moments[key]

    def standings(self, trials: list[Trial]) -> list[Standing]:
        reference = max(reversed(trials), key=lambda trial: len(trial.rows))
        repeated = [self.moments(trial) for trial in trials if len(trial.rows) > 2]
        spreads = [
            median([row[column][1] / row[column][0] for row in repeated if row[column][0] > 0] or [USUAL_SPREAD])
            for column in range(FIRST_REQUIRED, len(reference.rows[0]))
        ]
        biases = {count: self._bias(reference, count) for count in {len(trial.rows) for trial in trials}}
        return [self._standing(trial, biases[len(trial.rows)], spreads) for trial in trials]

    def contenders(self, standings: list[Standing]) -> list[Standing]:
        """Those that may meet the requirements and, as in a verdict, do not clearly do more harm than another."""
        left = [each for each in standings if each.is_hopeful]
        for harm in range(len(self._harms) if left else 0):
            least = min(left, key=lambda each: (each.harms[harm], -len(each.trial.rows)))
            left = [
                each
                for each in left
                if each.harms[harm] <= least.harms[harm] * (1 + MIN_LEAD)
                or not self._does_more_harm(each.trial, least.trial, self._harms[harm])
            ]
        return left

    def time_saved(self, trial: Trial, other: Trial) -> float:
        """The share of the other's latency, on the runs that both had. None is saved by losing more jobs."""
        count = min(len(trial.rows), len(other.rows))
        own, theirs = ([mean for mean, _ in self.moments(each, count)] for each in (trial, other))
        is_quicker = own[LATENCY] < theirs[LATENCY] and own[LOST] <= theirs[LOST]
        return 1 - own[LATENCY] / theirs[LATENCY] if is_quicker else 0

    def _does_more_harm(self, trial: Trial, other: Trial, column: int) -> bool:
        count = min(len(trial.rows), len(other.rows))
        key = trial.index, other.index, column, count
        if key not in self._more_harm:
            own, theirs = ([row[column] or 0 for row in each.rows[:count]] for each in (trial, other))
            one_job = 1 / max(self.moments(trial, count)[JOBS][0], 1)
            gap = paired_difference(own, theirs, event=one_job) if count > 2 else None
            # Too few runs cannot show their own noise, so it is taken to be that of independent jobs.
            noise = 0 if trial.is_exact else 2 * math.sqrt((sum(own) + sum(theirs)) * one_job)
            is_clear = gap.is_clear if gap and not trial.is_exact else sum(own) - sum(theirs) > noise
            self._more_harm[key] = is_clear and sum(own) > sum(theirs) * (1 + MIN_LEAD)
        return self._more_harm[key]

    def _bias(self, reference: Trial, count: int) -> list[float]:
        """By what factor the first replications flatter each figure, going by the cell that has had the most."""
        pairs = zip(self.moments(reference), self.moments(reference, count), strict=True)
        return [min(max(whole / first, 0.7), 1.4) if whole > 0 and first > 0 else 1 for (whole, _), (first, _) in pairs]

    def _standing(self, trial: Trial, bias: list[float], spreads: list[float]) -> Standing:
        count, moments = len(trial.rows), self.moments(trial)
        is_complete = trial.is_exact or count == self._replications
        means = [mean * (1 if is_complete else factor) for (mean, _), factor in zip(moments, bias, strict=True)]
        required = [None if math.isnan(mean) else mean for mean in means[FIRST_REQUIRED:]]
        attempt = Attempt(means=required, stopped=trial.stopped, overloaded=trial.overloaded)
        if trial.stopped or None in required:
            return Standing(trial, HOPELESS, HOPELESS, False, True, attempt, [1.0] * len(self._harms))
        is_no_saving = trial.overloaded and self._must_keep_up
        strain, is_hopeful = float(is_no_saving), not is_no_saving
        for column, (requirement, spread) in enumerate(zip(self._requirements, spreads, strict=True), FIRST_REQUIRED):
            mean, deviation = means[column], moments[column][1]
            if not is_complete:
                # Few runs say little of a cell's own spread, so the usual one counts as two more.
                usual = spread * min(mean, requirement.limit)
                deviation = math.sqrt((2 * usual * usual + (count - 1) * deviation * deviation) / (count + 1))
            doubt = DOUBT * deviation / math.sqrt(count)
            side = 1 if requirement.is_ceiling else -1
            bound = mean + side * self._margin * deviation
            strain = max(strain, strain_of(requirement, bound))
            # Finalists get the runs to show what a few cannot, so a mean near the limit is hope enough.
            is_hopeful &= requirement.allows(round(mean - side * doubt, 12))
        harms = [0 if math.isnan(means[column]) else means[column] for column in self._harms]
        if math.isnan(means[OBJECTIVE]):
            return Standing(trial, HOPELESS, strain, False, True, attempt, harms)
        return Standing(trial, self._sign * means[OBJECTIVE], strain, is_hopeful, is_complete, attempt, harms)


def _moments(column: tuple[float | None, ...]) -> tuple[float, float]:
    values = [math.nan if value is None else value for value in column]
    mean = math.fsum(values) / len(values)
    return mean, math.sqrt(math.fsum((value - mean) * (value - mean) for value in values) / max(len(values) - 1, 1))
