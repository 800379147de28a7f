"""Tries a set-up under one fault of one size, and says whether it breaks."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate

from engine.auditing.faults import ASSUMED, Fault, NoFault, Strike
from engine.auditing.peak import DAY, HOUR, Peak
from engine.auditing.setups import Setup
from engine.planning.cells import Cell
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.retry_waits import retry_waits
from engine.results.result import Check
from engine.searching.judging import FEW, HARMS, Breach, Kind, excess, harm_of, missed_requirements
from engine.searching.outcome import Outcome, bottleneck
from engine.searching.steps import Steps, probe
from engine.spec.experiment import Experiment
from engine.spec.goals import Figure, Requirement, parse_requirement
from engine.spec.parsing import parse
from engine.spec.policy import Policy
from engine.spec.scenario import Dependency, Scenario

USUAL_REPLICATIONS, FEWEST_REPLICATIONS, MORE_REPLICATIONS = 10, 3, 4
JOBS_FOR_FEWER = 2_000_000  # So many in all the replications leave little to chance.
TAIL_WINDOWS, LASTING_WINDOWS, MOST_WINDOWS = 4, 6, 100
JOBS_AT_CAPACITY = 10_000  # They show an overload of about 2%.
PATIENCE = 4  # A set-up that seems never to recover is watched so many times as long.
STILL_LOSING = 0.05
WINDOW_JOBS, TYPE_JOBS = 30_000, 20
NO_FAULT = NoFault(None, ())


@dataclass(frozen=True)
class Criteria:
    """What breaks a set-up. Whatever it misses with no fault is reported apart, and left out here."""

    requirements: frozenset[str]
    harms: frozenset[str] = frozenset(HARMS)  # Those that no requirement bounds.
    backlog: bool = True
    usual_loss: float = 0  # The share of the jobs that is lost with no fault.
    has_own_harm: bool = False
    counts_own_harm: bool = False


@dataclass(frozen=True)
class Trial:
    size: float
    outcome: Outcome
    is_final: bool
    breaches: list[Breach] = field(default_factory=list)  # The gravest first.

    def has(self, *kinds: str) -> bool:
        return any(each.kind in kinds for each in self.breaches)

    @property
    def does_harm(self) -> bool:
        return self.has("stopped", "backlog", "lost", "duplicates")

    @property
    def badness(self) -> tuple[bool, float, float]:
        harm = sum(each.amount for each in self.breaches if each.kind in HARMS)
        strain = max((each.amount for each in self.breaches if each.kind == "requirement"), default=0)
        return self.has("stopped", "backlog"), harm, strain


def is_about_faults(requirement: Requirement) -> bool:
    """Not so a cost or a count of attempts, which grows with the length of the run."""
    name = requirement.figure.metric.name
    if name in ("done", "workflows_lost") and not requirement.is_ceiling:
        return requirement.of_jobs
    others = ("recovery", "backlog_max", "workers_max", "out_of_order")
    return requirement.can_have_windows or (requirement.is_ceiling and (name in others or bool(harm_of(requirement))))


class Prober:
    """All its probes share one time line: a lead-in, the fault at `start`, more arrivals, and time to finish."""

    def __init__(self, experiment: Experiment, peak: Peak, written: Policy, assumed: tuple[str, ...]) -> None:
        self.peak, self._assumed, self._stated = peak, assumed, experiment.replications
        self.requirements = [each for each in map(parse_requirement, experiment.require) if is_about_faults(each)]
        self._rate = sum(peak.rates.values())
        self.window = self._window()
        self._longest_window = max([self.window, *(each.figure.window for each in self.requirements)])
        self.start = self._lead_in(Setup(peak.resolved, written))
        self.resolved = peak.at_busiest(self.start)
        self.today = Setup(self.resolved, written)
        trace, load = self.resolved.trace, bottleneck(self.today.cell)
        self._fails_by_itself = bool(trace and trace.failing) or any(
            each.fail_rate or each.poison_rate or each.crash_rate or each.hang_rate for each in self.resolved.job_types
        )
        self._rate_at_capacity = self._rate * (max(load.limit / load.with_retries, 1) if load else 1)
        self.usual_length = self._end(NO_FAULT, Strike(), 1)

    def _window(self) -> float:
        """Long enough for a percentile of each type that a requirement names, if that makes it not too long."""
        named = [self.peak.rates.get(each.figure.job_type or "", 0) for each in self.requirements]
        lengths = [self.peak.window(rate * 100 / TYPE_JOBS) for rate in named if rate]
        return max([self.peak.window(self._rate), *(each for each in lengths if each * self._rate <= WINDOW_JOBS)])

    def _lead_in(self, setup: Setup) -> float:
        """Time for queues to fill, and for autoscalers to settle from their largest size, before one calm window."""
        if self.peak.is_batch:
            return 1
        settling = [min(3 * self.peak.typical(name), DAY) for name in self.peak.rates if self.peak.work(name)]
        for scaler in filter(None, map(setup.scaler, setup.pools)):
            steps = (scaler.max or 0) / (scaler.step_down or math.inf)
            settling.append(min(scaler.stabilize + (steps + 4) * scaler.interval, HOUR) + self._longest_window)
        return self._longest_window * math.ceil((max([1, *settling]) + self.peak.lag) / self._longest_window)

    def _end(self, fault: Fault, strike: Strike, patience: float) -> float:
        """Of the arrivals. There are few such times, so that probes share their controls."""
        window, period = self.window, self.peak.period
        if fault.passes:
            over = self.start + strike.length
            least = over + patience * max(TAIL_WINDOWS * window, self._longest_window, over / 2, 2 * period)
        else:
            filled = min(JOBS_AT_CAPACITY / (self._rate_at_capacity or 1), MOST_WINDOWS * window)
            least = self.start + max(LASTING_WINDOWS * window, self._longest_window, filled, 3 * period)
        doubled: int = 2 ** math.ceil(math.log2(least / window))
        return next(window * doubled * share for share in (5 / 8, 6 / 8, 7 / 8, 1) if window * doubled * share >= least)

    def _until(self, setup: Setup, end: float) -> float:
        """Time for every lease to end and a few more retries to come, but not for a poison job to loop for long."""
        waits = [HOUR, 2 * end, 4 * max(map(self.peak.longest, self.peak.rates))]
        for rules in setup.cell.distinct_rules:
            if isinstance(lease := rules.delivery.lease, int | float):
                waits.append(2 * (lease + (rules.delivery.sweep or 0)))
            totals = list(accumulate(retry_waits(rules)))
            waits += totals[: sum(total < end for total in totals) + 3][-1:]
        return end + self.peak.lag + min(2 * max(waits), 30 * DAY)

    def scenario(self, setup: Setup, fault: Fault, size: float) -> tuple[Scenario, Policy]:
        strike = fault.strike(self.peak, setup, size)
        return self._struck(setup, strike, self._end(fault, strike, 1), fault.target == ASSUMED)

    def _struck(self, setup: Setup, strike: Strike, end: float, is_assumed: bool) -> tuple[Scenario, Policy]:
        base, changed = self.resolved.scenario, setup.changed(strike.changes)
        types, dependencies = [*base.job_types, *strike.canaries.values()], base.dependencies
        if is_assumed:
            calling = {*self._assumed, *(each.name for each in strike.canaries.values())}
            types = [
                each.model_copy(update={"dependency": ASSUMED}) if each.name in calling else each for each in types
            ]
            dependencies = (*dependencies, Dependency(name=ASSUMED))
        keys = {key: getattr(base, key) for key in base.model_fields_set} | {
            "duration": end,
            "until": self._until(setup, end),
            "warmup": max(self.start - self._longest_window - self.peak.lag, 0),
            "load": base.load * strike.load,
            "job_types": types,
            "dependencies": dependencies,
            "incidents": [each | {"at": self.start + each["at"]} for each in strike.incidents],
        }
        scaled = {(*changed.pool_path(p), "workers"): changed.most_workers(p) for p in setup.pools if setup.scaler(p)}
        policy = changed.changed(scaled).policy
        copies = {}
        for table in ("types", "routes"):
            rows = getattr(policy, table)
            if own := {canary.name: rows[name] for name, canary in strike.canaries.items() if name in rows}:
                copies[table] = rows | own
        return parse(Scenario, keys), policy.model_copy(update=copies) if copies else policy

    def cell(self, scenario: Scenario, policy: Policy) -> Cell:
        return Cell(policy.name, {}, ResolvedCell(ResolvedScenario(scenario, self.peak.loader), policy))

    def _run(self, setup: Setup, strike: Strike, end: float, count: int, is_assumed: bool = False) -> Steps[Outcome]:
        identity = setup, strike.incidents, float(strike.load), dict(strike.changes), end, is_assumed
        poison = [each.poison_effect for each in strike.canaries.values() if each.poison_rate]
        return probe((identity, poison), lambda: self.cell(*self._struck(setup, strike, end, is_assumed)), count)

    def _replications(self, end: float, load: float) -> int:
        """Fewer of long or large runs."""
        affordable = min(
            USUAL_REPLICATIONS * 1.5 * self.usual_length / end, JOBS_FOR_FEWER / (self._rate * load * end or 1)
        )
        return self._stated or round(min(max(affordable, FEWEST_REPLICATIONS), USUAL_REPLICATIONS))

    def trial(self, setup: Setup, fault: Fault, size: float, criteria: Criteria, is_thorough: bool) -> Steps[Trial]:
        strike = fault.strike(self.peak, setup, size)
        end = self._end(fault, strike, 1)
        most = self._replications(end, strike.load)
        trial = yield from self._trial(setup, fault, size, criteria, 1, most == 1)
        if not is_thorough:
            return trial
        if not (trial.is_final or (fault.passes and trial.has("backlog"))):
            trial = yield from self._trial(setup, fault, size, criteria, most, True)
        if fault.passes and (trial.has("backlog") or trial.outcome.is_worsening):
            longer = yield from self._trial(setup, fault, size, criteria, 1, True, PATIENCE)
            if longer.has("backlog") or (longer.has("stopped") and trial.has("backlog")):
                return replace(trial if trial.has("backlog") else longer, is_final=True)
            trial = yield from self._trial(setup, fault, size, criteria, most, True)
            outcome = trial.outcome.model_copy(update={"recovery": longer.outcome.recovery})
            return Trial(size, outcome, True, [each for each in trial.breaches if each.kind != "backlog"])
        if (
            strike == Strike()
            and not self._stated
            and any(each.check and each.check.undecided for each in trial.breaches)
        ):
            # All else rests on whether it holds with no fault.
            return (yield from self._trial(setup, fault, size, criteria, MORE_REPLICATIONS * most, True))
        return trial

    def _trial(
        self, setup: Setup, fault: Fault, size: float, criteria: Criteria, count: int, is_all: bool, patience: int = 1
    ) -> Steps[Trial]:
        strike = fault.strike(self.peak, setup, size)
        end = self._end(fault, strike, patience)
        outcome = yield from self._run(setup, strike, end, count, fault.target == ASSUMED)
        if outcome.refusal or outcome.stop_reason:
            return Trial(size, outcome, True, [Breach("stopped")])
        is_final, harms = is_all or outcome.is_exact, {}
        for name in HARMS:
            found = outcome.harm(name).mean
            if found and (criteria.has_own_harm or (is_final and found * count < 10 * FEW * strike.load)):
                # With no fault at all, the question is whether the changes do harm.
                usual = self.today if strike == Strike() else setup
                control = yield from self._run(usual, strike.without_fault(), end, count)
                canaries = [each.name for each in strike.canaries.values()]
                found = excess(name, outcome, control, canaries, self._fails_by_itself)
                outcome = outcome.with_causes_beyond(control) if found and name == "lost" else outcome
            harms[name] = found
        is_stuck = self._is_stuck(outcome, fault, criteria, harms["lost"])
        is_stuck |= patience > 1 and criteria.backlog and outcome.is_worsening
        breaches = _breaches(self._with_canaries(outcome, strike), fault, criteria, harms, is_stuck)
        breaches += _own_harm(outcome) if criteria.counts_own_harm else []
        return Trial(size, outcome, is_final and not (fault.passes and (is_stuck or outcome.is_worsening)), breaches)

    def _with_canaries(self, outcome: Outcome, strike: Strike) -> Outcome:
        """A limit on a type's longest latency or wait holds for its canary too."""
        checks = [
            Check(requirement=each.text, bound=longest, mean=longest, met=each.allows(longest))
            for each in self.requirements
            if (canary := strike.canaries.get(each.figure.job_type or ""))
            if (longest := outcome.of_injected.get(Figure(each.figure.metric, canary.name).name)) is not None
        ]
        keys = {"checks": [*outcome.checks, *checks], "worst_windows": [*outcome.worst_windows, *checks]}
        return outcome.model_copy(update=keys)

    def _is_stuck(self, outcome: Outcome, fault: Fault, criteria: Criteria, lost: float) -> bool:
        is_losing = fault.passes and lost > 0 and outcome.late_loss > STILL_LOSING + 2 * criteria.usual_loss
        return is_losing or (criteria.backlog and outcome.overloaded)

    def shown(self, name: str, setup: Setup) -> Steps[Outcome]:
        """The same run once more, under that name, for its whole result."""

        def build() -> Cell:
            return replace(self.cell(*self.scenario(setup, NO_FAULT, 1)), name=name)

        return probe(("shown", name), build, self._replications(self.usual_length, 1))


def _own_harm(outcome: Outcome) -> list[Breach]:
    """What a set-up loses anyway comes by chance, so only the whole run tells whether it is too much."""
    missed = ((parse_requirement(check.requirement), check) for check in outcome.checks if check.missed)
    return [
        Breach(name, outcome.harm(name).mean, requirement, check)
        for requirement, check in missed
        if (name := harm_of(requirement)) and check.bound is not None
    ]


def _breaches(
    outcome: Outcome, fault: Fault, criteria: Criteria, harms: dict[Kind, float], is_stuck: bool
) -> list[Breach]:
    of_harm: dict[str | None, list[Breach]] = {}
    for breach in missed_requirements(outcome, criteria.requirements):
        if breach.requirement and (fault.passes or breach.requirement.figure.metric.name != "recovery"):
            of_harm.setdefault(harm_of(breach.requirement), []).append(breach)
    found = [Breach("backlog")] if is_stuck and not fault.only_harms else []
    for name in HARMS:
        if harms[name] and (name in criteria.harms or name in of_harm):
            bounded = of_harm.get(name, [Breach(name)])[0]
            found.append(replace(bounded, kind=name, amount=harms[name]))
    return found + ([] if fault.only_harms else sorted(of_harm.get(None, []), key=lambda each: -each.amount))
