"""What a set-up costs, and what it needs for more load."""

import math
from dataclasses import replace
from functools import partial
from itertools import product

from engine.auditing.breaking_points import Search
from engine.auditing.faults import Load
from engine.auditing.levers import Lever, busy_workers, workers_lever
from engine.auditing.peak import LONGEST_SEARCH
from engine.auditing.probing import Criteria, Prober
from engine.auditing.remedies import Goal, Remedies, least_steps
from engine.auditing.result import Capacity, PoolSize
from engine.auditing.setups import Setup
from engine.auditing.wording import describe_capacity, describe_no_capacity
from engine.planning.cells import Cell
from engine.planning.load import offered_load
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.results.changes import HOURS_A_MONTH
from engine.results.usage import Usage
from engine.searching.judging import excess, harm_of, missed_requirements
from engine.searching.outcome import Outcome
from engine.searching.steps import Steps, probe, together
from engine.spec.parsing import to_data
from engine.spec.scenario import Scenario

REPLICATIONS = 3
SPARE = 3  # The most workers tried, over those that the load keeps busy.
PLENTY = ((1, 0), (10, 1000))  # So many times that, and so many workers more. The second if the first is too few.
TARGETS, FLOORS = (0.8, 0.65, 0.5), (0.1, 0.5)  # Of a scaler: its utilization, and its fewest workers over its most.
STARTUP = 60
WORTH_SCALING = 0.9


class Planner:
    """`written` is the user's own scenario. An autoscaler's cost is simulated over all its quiet and busy times."""

    def __init__(self, prober: Prober, written: Scenario) -> None:
        self._prober = prober
        self._written = written if prober.peak.is_batch else written.model_copy(update={"incidents": ()})
        if not (prober.peak.is_batch or written.trace):
            self._written = self._written.model_copy(update=self._whole_periods())

    def _whole_periods(self) -> dict[str, float | None]:
        """Its own run may be too short for the scaler to settle, or end before the peak."""
        periods = (each.profile.period if each.profile else each.every for each in self._resolved(1).job_types)
        period = min(max(filter(None, periods), default=1), LONGEST_SEARCH)
        duration = period * math.ceil(max(self._prober.usual_length, 4 * self._prober.start) / period)
        return {"duration": duration, "jobs": None, "until": None, "warmup": 0}

    def _resolved(self, load: float) -> ResolvedScenario:
        scenario = self._written.model_copy(update={"load": self._written.load * load})
        return ResolvedScenario(scenario, self._prober.peak.loader)

    def _as_written(self, setup: Setup, load: float) -> Steps[Outcome]:
        def build() -> Cell:
            return Cell(setup.policy.name, {}, ResolvedCell(self._resolved(load), setup.policy))

        return probe(("as written", setup, load), build, REPLICATIONS)

    def usage(self, setup: Setup, load: float = 1) -> Steps[Usage]:
        workers = sum(map(setup.most_workers, setup.sized_pools))
        if setup.cell.scalers:
            outcome = yield from self._as_written(setup, load)
            if outcome.hours_a_month:
                return Usage(workers=workers, worker_hours=outcome.hours_a_month, cost=outcome.cost_a_month)
        costs = [pool.price * setup.most_workers(name) for name, pool in setup.pools.items() if pool.price is not None]
        return Usage(
            workers=workers, worker_hours=workers * HOURS_A_MONTH, cost=sum(costs) * HOURS_A_MONTH if costs else None
        )

    def capacity(
        self, fault: Load, load: float, every: Criteria, met: Criteria
    ) -> Steps[tuple[Capacity, Setup | None]]:
        """For `every` requirement if workers can meet them, or else for those that are `met` today."""
        prober, today, goal = self._prober, self._prober.today, Goal(fault, load)
        for criteria, more in product(dict.fromkeys((every, met)), PLENTY):
            remedies, levers = Remedies(prober, criteria, ()), self._levers(load, *more)
            if setup := (yield from least_steps(today, levers, partial(remedies.holds, goal), lowest=1)):
                break
        usual = yield from self.usage(today)
        if setup is None:
            plenty = today.changed(
                {path: value for each in levers for path, value in each.at(len(each.values)).items()}
            )
            trial = yield from remedies.trial(plenty, goal, True)
            cell = ResolvedCell(self._resolved(load), plenty.policy)
            full = [each for each in offered_load(cell) if each.peak >= each.limit and each.unit != "slot{}"]
            return Capacity(load=load, today=usual, text=describe_no_capacity(fault, trial, full)), None
        sizes = [load * share for share in (1, 1.05, 1.2, 1.5, 2, 3, 5)]
        point = yield from Search(prober, setup, fault, criteria).run([float(f"{each:.4g}") for each in sizes], load)
        scaled = yield from self._with_scalers(setup, load, criteria)
        capacity = Capacity(
            load=load,
            today=usual,
            pools=_sizes(setup),
            usage=(yield from self.usage(setup, load)),
            holds_at=point.holds_at,
            breaks_at=point.breaks and point.breaks.size,
            latency_p95=(yield from remedies.trial(setup, goal, True)).outcome.latency_p95,
            scaled_pools=_sizes(scaled) if scaled else [],
            scaled_usage=(yield from self.usage(scaled, load)) if scaled else None,
            text="",
        )
        whole = yield from prober.trial(setup, fault, load, replace(every, counts_own_harm=True), True)
        text = describe_capacity(capacity, sorted(criteria.requirements), whole)
        return capacity.model_copy(update={"text": text, "holds": not whole.breaches}), setup

    def _levers(self, load: float, times: int, least: int) -> list[Lever]:
        """Up to plenty of workers, for each pool that has work."""
        today = self._prober.today
        busy = {pool: busy_workers(self._prober.peak, today, pool) for pool in today.pools}
        plenty = {
            pool: math.ceil(max(SPARE * work, 1.5 * today.most_workers(pool)) * load * times) + SPARE + least
            for pool in today.sized_pools
            if (work := sum(busy[each] for each in today.sharing_max(pool)))
        }
        return [workers_lever(today, pool, len(today.sharing_max(pool)), most) for pool, most in plenty.items()]

    def _with_scalers(self, fixed: Setup, load: float, criteria: Criteria) -> Steps[Setup | None]:
        """The cheapest of a few autoscalers that holds over the whole scenario, where its traffic rises and falls."""
        written = self._resolved(1)
        pools = [name for name, pool in fixed.pools.items() if pool.workers > 2]
        if fixed.cell.scalers or not pools or not (written.trace or any(each.profile for each in written.job_types)):
            return None
        options = []
        for target in TARGETS:
            for floor in FLOORS:
                keys = {"like": "hpa", "signal": "utilization", "target": target, "startup": STARTUP}
                sizes = {name: fixed.pools[name].workers for name in pools}
                scalers = [
                    {"pool": n, "min": math.ceil(floor * most), "max": most, **keys} for n, most in sizes.items()
                ]
                options.append(fixed.changed({("autoscale",): scalers}))
        plain, *outcomes = yield from together(self._as_written(each, load) for each in (fixed, *options))
        on_time = {each.text for each in self._prober.requirements if not harm_of(each)} & criteria.requirements
        good = [
            (outcome.hours_a_month, place)
            for place, outcome in enumerate(outcomes)
            if 0 < outcome.hours_a_month < WORTH_SCALING * plain.hours_a_month and not outcome.overloaded
            if not any(missed_requirements(outcome, on_time))
            if not any(excess(name, outcome, plain, (), True) for name in ("lost", "duplicates"))
        ]
        return options[min(good)[1]] if good else None


def _sizes(setup: Setup) -> list[PoolSize]:
    scalers = {name: each for name in setup.pools for each in setup.policy.autoscalers if each.pool in (name, None)}
    return [
        PoolSize(
            name=name,
            workers=setup.most_workers(name),
            concurrency=pool.concurrency,
            autoscale=to_data(scalers[name]) if name in scalers else None,
        )
        for name, pool in setup.pools.items()
    ]
