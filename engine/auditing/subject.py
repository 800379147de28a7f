"""What an audit is of: one set-up of an experiment, checked, with the faults that apply to it."""

from collections.abc import Iterator, Sequence

from engine.auditing.catalogue import Catalogue, without_dependency
from engine.auditing.faults import DeployInHang, DeployInOutage, Fault, LoadWithLostWorker
from engine.auditing.peak import Peak
from engine.auditing.probing import NO_FAULT, Prober
from engine.auditing.result import Finding, Remedy
from engine.auditing.setups import Setup
from engine.auditing.tidying import tidy_scenario, tidy_setup
from engine.export.candidates import today_in
from engine.planning.cells import Cell, CellMaker, count_cells, expand
from engine.planning.plan import plan_cells
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.audit import Audit
from engine.spec.errors import spec_error, unknown
from engine.spec.experiment import Experiment
from engine.spec.limits import SizeLimits
from engine.spec.policy import Policy
from engine.traces.loader import TraceLoader
from engine.units import listed

RUNS_OF_A_FAULT = 100  # About, with its remedy and the second audit.
PAIRS = {each(None, ()).kind: each for each in (DeployInOutage, DeployInHang, LoadWithLostWorker)}


def _chosen_cell(experiment: Experiment, name: str | None, limits: SizeLimits) -> Cell:
    names = [policy.name for policy in experiment.policies]
    if name is None or name in names:
        return CellMaker(experiment).cell(names.index(name) if name else today_in(experiment.policies) or 0, {})
    cells = {cell.name: cell for cell in expand(experiment)} if count_cells(experiment) <= limits.cells else {}
    if name not in cells:
        raise spec_error(("audit", "policy"), unknown("policy", name, [*names, *list(cells)[:100]]))
    return cells[name]


class Subject:
    """Raises SpecError."""

    def __init__(self, experiment: Experiment, limits: SizeLimits | None = None) -> None:
        self.limits, self.settings = limits or SizeLimits.from_environment(), experiment.audit or Audit()
        experiment = experiment.model_copy()
        loader = experiment._trace_loader = experiment._trace_loader or TraceLoader()
        self.cell = cell = _chosen_cell(experiment, self.settings.policy, self.limits)
        self.written = experiment
        self.experiment = experiment.model_copy(
            update={"scenario": cell.setup.resolved.scenario, "policies": (cell.setup.policy,), "vary": {}}
        )
        self.plan = plan_cells(self.experiment, [cell], self.limits)
        self.peak = Peak(cell.setup, loader)
        if not any(self.peak.rates.values()):
            raise spec_error(("scenario",), "no job arrives, so there is nothing to audit")
        assumed = without_dependency(self.peak, self.settings.independent)
        self.prober = Prober(experiment, self.peak, cell.setup.policy, assumed)
        self._catalogue = Catalogue(self.peak, self.prober.today, self.settings.survive, assumed)
        wanted = self.settings.faults
        self.faults = [f for f in self._catalogue.faults if wanted is None or f.family in wanted or self.stated(f)]
        self.jobs = sum(self.peak.rates.values()) * self.prober.usual_length * RUNS_OF_A_FAULT * len(self.faults)
        self.limits.check("total_jobs", self.jobs, ("scenario",))
        judged = tuple(each.text for each in self.prober.requirements)
        self.judged = Experiment(scenario=self.experiment.scenario, require=judged)

    def stated(self, fault: Fault) -> float | None:
        return None if fault.kind in PAIRS else getattr(self.settings.survive, fault.family)

    def aim(self, fault: Fault) -> float:
        return self.stated(fault) or fault.usual(self.peak)

    def notes(self) -> Iterator[str]:
        written = self.written
        if self.settings.policy is None and len(written.policies) > 1 and today_in(written.policies) is None:
            yield f'No policy is named "today", so the first was audited: {self.cell.name}.'
        if written.vary and not self.cell.values:
            yield "The values in vary are left out. To audit one of its configurations, name that as the policy."
        if left_out := [text for text in written.require if text not in self.judged.require]:
            yield f"An audit does not judge {listed(left_out)}, which depends on the length of the run."
        yield from self.peak.notes
        yield from self._catalogue.notes(self.faults)

    def setup_of(self, remedy: Remedy) -> Setup:
        today = self.prober.today
        return tidy_setup(today.changed({tuple(each.path): each.value for each in remedy.changes}), today)

    def _named(self, policy: Policy, name: str) -> Policy:
        return policy.model_copy(update={"name": name})

    def example(self, finding: Finding | None, remedy: Remedy | None) -> Experiment:
        """The fault at the size that breaks the set-up, under today's settings and the remedy's. To run or replay.

        With no finding, it is the busiest hour with no fault.
        """
        fault: Fault = NO_FAULT
        size = 1.0
        if finding:
            types, target = tuple(finding.job_types), finding.target
            singles = (each for each in self._catalogue.faults if (each.kind, each.types) == (finding.fault, types))
            pair = PAIRS.get(finding.fault)
            fault = (
                pair(target, types, f" of {target}")
                if pair
                else next(each for each in singles if each.target == target)
            )
            size = (finding.harms_at if remedy and remedy.only_harm else None) or finding.breaks_at or finding.holds_at
        scenario, today = self.prober.scenario(self.prober.today, fault, size)
        scenario = tidy_scenario(ResolvedScenario(scenario, self.peak.loader)).model_copy(update={"pools": today.pools})
        policies = [today.model_copy(update={"name": "today", "pools": None})]
        if remedy:
            policies.append(self._named(self.prober.scenario(self.setup_of(remedy), fault, size)[1], "remedy"))
        name = fault.describe(fault.show(size)) if finding else "the busiest hour"
        keys: dict[str, object] = {
            "name": f"{self.experiment.name[:60]}: {name}"[:120],
            "description": "",
            "audit": None,
        }
        keys |= {"scenario": scenario, "policies": tuple(policies), "require": self.judged.require}
        return self.experiment.model_copy(update=keys)

    def with_remedies(self, remedies: Sequence[tuple[str, Remedy]]) -> Experiment:
        """The user's own scenario under today's settings and each named remedy. To export or compare."""
        policies = [self._named(self.setup_of(remedy).policy, name) for name, remedy in remedies]
        today = self._named(self.cell.setup.policy, "today")
        # A question of capacity tries no fault, but an audit of its answer must.
        settings = self.settings.model_copy(update={"policy": None, "faults": self.settings.faults or None})
        return self.experiment.model_copy(update={"policies": (today, *policies), "audit": settings})
