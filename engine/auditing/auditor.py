"""An audit from its first batch of runs to its result. Its driver runs each batch, anywhere and in any pieces."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from engine.auditing import wording
from engine.auditing.breaking_points import BreakingPoint, Search
from engine.auditing.capacity import Planner
from engine.auditing.catalogue import active_types
from engine.auditing.changes import remedy_of
from engine.auditing.faults import Fault, Load, NoFault
from engine.auditing.probing import NO_FAULT, Criteria, Trial
from engine.auditing.remedies import SLACK, Cure, Goal, Remedies
from engine.auditing.result import AuditResult, Calm, Finding, Remedy, Report, Sizes
from engine.auditing.setups import Setup
from engine.auditing.subject import PAIRS, Subject
from engine.results import trust
from engine.results.contest import guarded
from engine.results.result import ENGINE_VERSION, Verdict
from engine.runner.partial_result import PartialResult
from engine.searching.edges import rounded
from engine.searching.outcome import Outcome
from engine.searching.steps import ProbeBatch, Stepper, Steps, together
from engine.spec.limits import SizeLimits
from engine.units import listed

__all__ = ["AuditState", "Auditor"]

MORE_ROOM = 2  # A remedy for a fault that is survived already aims at so many times its breaking point.
CALM = Goal(NO_FAULT, 1)
# Where each stage ends, as a share of the whole.
FOUND, REMEDIED, RECOMMENDED = 0.3, 0.65, 0.7


class AuditState(BaseModel):
    """All that an audit knows, so that any process can carry it on."""

    limits: SizeLimits
    outcomes: dict[str, Outcome] = {}


class Auditor:
    """Given the `state` of an earlier one, it carries on from there."""

    def __init__(self, subject: Subject, state: AuditState | None = None) -> None:
        self.subject, self._prober, self._today = subject, subject.prober, subject.prober.today
        self._planner = Planner(self._prober, subject.experiment.scenario)
        evidence = subject.experiment.scenario.evidence
        notes = [*subject.notes(), *trust.remarks(evidence)]
        self._report = Report(policy=subject.cell.name, notes=notes, warnings=list(trust.warnings(evidence)))
        self._findings: dict[Fault, tuple[BreakingPoint, Finding]] = {}
        self._dear: list[Cure] = []
        self._share = 0.0
        outcomes = state.outcomes if state else {}
        self._stepper = Stepper(self._audit(), subject.judged, subject.limits, self._prober.window, outcomes)

    @property
    def batch(self) -> ProbeBatch:
        return self._stepper.batch

    @property
    def saved(self) -> str:
        state = AuditState(limits=self.subject.limits, outcomes=self._stepper.outcomes)
        return state.model_dump_json(exclude_defaults=True)

    def share_done(self) -> float:
        return min(self._share, 0.999)

    @property
    def report(self) -> Report:
        """As it stands."""
        findings = [finding for _, finding in sorted(self._findings.values(), key=lambda pair: pair[0].severity)]
        runs = sum(len(each.harm("lost").runs) for each in self._stepper.outcomes.values())
        return self._report.model_copy(update={"findings": findings, "runs": runs})

    def so_far(self) -> dict[str, Any]:
        """The keys that the result will have beside its cells and verdicts, as they stand."""
        return self.report.model_dump(mode="json")

    def advance_from(self, outputs: Iterable[bytes]) -> AuditResult | None:
        return self.advance(map(PartialResult.from_bytes, outputs))

    def advance(self, partials: Iterable[PartialResult]) -> AuditResult | None:
        """Take in all the runs of `batch`. Gives the result, or else sets the next batch."""
        if not self._stepper.advance(partials):
            return None
        report = self.report
        assert report.no_fault is not None
        text, notes = " ".join([wording.headline(report), *report.warnings]), report.notes
        return AuditResult(
            **dict(report),
            engine=ENGINE_VERSION,
            cells=self._stepper.cells,
            verdicts=[Verdict(values={}, leader=None, winner=None, tied=[], ruled_out={}, text=text, notes=notes)],
            passed=report.no_fault.holds and all(each.is_safe for each in report.findings if each.is_required),
        )

    def _tell(self, **keys: Any) -> None:
        self._report = self._report.model_copy(update=keys)

    def _add_to(self, fault: Fault, **keys: Any) -> None:
        point, finding = self._findings[fault]
        self._findings[fault] = point, finding.model_copy(update=keys)

    def _audit(self) -> Steps[bool]:
        calm, self._all, criteria = yield from self._calm(self._today)
        self._of_load, self._met = self._all, replace(criteria, backlog=True)
        self._tell(no_fault=_calm_of(calm))
        points = yield from self._breaking_points(self._today, criteria, FOUND)
        self._remedies = Remedies(self._prober, criteria, points)
        self._for_load = Remedies(self._prober, self._of_load, points)
        broken = [each for each in points if each.breaks]
        step = (REMEDIED - FOUND) / (len(broken) + 2)
        singles, pairs = ([each for each in broken if (each.fault.kind in PAIRS) == kind] for kind in (False, True))
        tasks = [self._cure_calm(calm, points), self._capacity(), *(self._cure(each, step) for each in singles)]
        cures = yield from together(tasks)
        cures += yield from together(self._cure(each, step, _cure_of_first(each.fault, cures)) for each in pairs)
        setup, goals = yield from self._combined([cure for cure in cures if cure])
        self._share = RECOMMENDED
        if setup is not self._today:
            yield from self._recommend(setup, goals)
        named = {self.subject.cell.name: self._today} | ({} if setup is self._today else {"recommended": setup})
        yield from together(self._prober.shown(name, each) for name, each in named.items())
        return True

    def _calm(self, setup: Setup) -> Steps[tuple[Trial, Criteria, Criteria]]:
        """The set-up with no fault, what it should meet, and the part of that which it does."""
        every = Criteria(frozenset(self.subject.judged.require), frozenset(guarded(self.subject.plan)))
        judged = replace(every, has_own_harm=True, counts_own_harm=True)
        trial = yield from self._prober.trial(setup, NO_FAULT, 1, judged, True)
        calm = _calm_of(trial)
        every = replace(every, usual_loss=calm.lost, has_own_harm=bool(calm.lost or calm.duplicates))
        unmet = {each.requirement.text for each in trial.breaches if each.requirement and each.kind == "requirement"}
        return trial, every, replace(every, requirements=every.requirements - unmet, backlog=not trial.has("backlog"))

    def _breaking_points(self, setup: Setup, criteria: Criteria, until: float) -> Steps[list[BreakingPoint]]:
        """The worst first. Those of today's set-up are told as they come."""
        subject, step = self.subject, (until - self._share) / (len(self.subject.faults) + 1)

        def search(fault: Fault, sizes: Sequence[float], aim: float) -> Steps[BreakingPoint]:
            judged = replace(criteria, requirements=self._all.requirements, backlog=True)
            own = Search(self._prober, setup, fault, judged if fault.kind == "load" else criteria)
            point = yield from own.run(sizes, aim, looks_beyond=fault.kind not in PAIRS)
            if fault.kind == "load" and not point.holds and point.breaks and not point.breaks.has("backlog"):
                judged = replace(criteria, backlog=True)  # What it misses has nothing to do with the load.
                point = yield from Search(self._prober, setup, fault, judged).run(sizes, aim)
                self._of_load = judged if setup is self._today else self._of_load
            if fault.kind not in PAIRS:
                self._share += step
            # Where a backlog cannot count, even losing every worker would pass for safe.
            if setup is self._today and (point.breaks or (criteria.backlog and fault.kind not in PAIRS)):
                self._findings[fault] = point, _finding(point, bool(subject.stated(fault)))
            return point

        aims = {fault: subject.aim(fault) for fault in subject.faults}
        singles = yield from together(search(f, f.sizes(subject.peak, setup, aim), aim) for f, aim in aims.items())
        pairs = yield from together(search(*each) for each in self._pairs(setup, singles))
        if criteria.backlog:
            unlisted, note = pairs, "These pairs are no worse than their parts"
        else:
            unlisted, note = [*singles, *pairs], "It cannot keep up with no fault, which hides what these would do"
        if setup is self._today and (held := [each.fault.title for each in unlisted if not each.breaks]):
            self._tell(notes=[*self._report.notes, f"{note}: {'; '.join(held)}."])
        return sorted([*singles, *(each for each in pairs if each.breaks)], key=lambda each: each.severity)

    def _pairs(self, setup: Setup, singles: list[BreakingPoint]) -> Iterable[tuple[Fault, list[float], float]]:
        """Each up to what its first fault survives alone, unless its second breaks the set-up by itself."""
        for point in (each for each in singles if each.holds):
            pools = {pool for name in point.fault.types for pool in setup.pools_of(name)}
            for second in ("deploy", "lost_workers"):
                others = [each for each in singles if each.fault.kind == second and each.fault.target in pools]
                pair = PAIRS.get(f"{point.fault.kind}+{second}")
                if pair is None or not others or not all(each.holds for each in others):
                    continue
                weakest = min(others, key=lambda each: each.holds_at).fault
                named = weakest if second == "lost_workers" else point.fault
                fault = pair(named.target, point.fault.types, named.of)
                most = rounded(SLACK * point.holds_at) if point.breaks else min(point.aim, point.holds_at)
                sizes = [size for size in fault.sizes(self.subject.peak, setup, most) if size < most][::2]
                yield fault, [*sizes, most], min(fault.usual(self.subject.peak), point.aim)

    def _remedy(self, setup: Setup, load: float = 1) -> Steps[tuple[Remedy, str]]:
        usage, usual = yield from together(self._planner.usage(each, load) for each in (setup, self._today))
        return remedy_of(setup, self._today, usage, usual)

    def _worded(self, cure: Cure) -> Steps[Remedy]:
        goal = cure.goal
        remedy, price = yield from self._remedy(cure.setup, goal.size if goal.fault.family == "load" else 1)
        text = wording.describe_cure(goal.fault, goal.size, goal.only_harm, remedy.settings, price)
        if goal.fault.family != "load":
            text += yield from self._delays(cure.setup, [goal])
        return remedy.model_copy(update={"survives": goal.size, "only_harm": goal.only_harm, "text": text})

    def _delays(self, setup: Setup, goals: Sequence[Goal]) -> Steps[str]:
        """What a change costs in time. Only a requirement makes that a harm, but the user must hear of it."""
        before, after = yield from together(self._remedies.trial(each, CALM, True) for each in (self._today, setup))
        crashes = [goal for goal in goals if goal.fault.kind == "crash"]
        trials = yield from together(self._remedies.trial(setup, goal, True) for goal in crashes)
        return wording.describe_delays(before.outcome, after.outcome, [each.outcome for each in trials])

    def _cure_calm(self, calm: Trial, points: list[BreakingPoint]) -> Steps[Cure | None]:
        if not calm.breaches:
            return None
        fault = NoFault(None, active_types(self.subject.peak))
        remedies = Remedies(self._prober, replace(self._all, counts_own_harm=True), points)
        cure = yield from remedies.find(self._today, Goal(fault, 1))
        if cure is None or cure.worsens or cure.setup is self._today:
            return None
        remedy = yield from self._worded(cure)
        self._tell(no_fault=_calm_of(calm).model_copy(update={"remedy": remedy}))
        return cure

    def _cure(self, point: BreakingPoint, step: float, start: Setup | None = None) -> Steps[Cure | None]:
        """Gives those that belong in the recommended set."""
        assert point.breaks is not None
        fault, size = point.fault, point.aim
        if point.is_safe:
            is_whole = fault.unit not in ("factor", "seconds")
            size = rounded(point.breaks.size * (1.5 if fault.unit == "factor" else MORE_ROOM), 2)
            size = point.breaks.size if is_whole and fault.unit != "jobs" else size
        remedies = self._for_load if fault.kind == "load" else self._remedies
        start = start if start and not point.is_safe else self._today
        full = yield from remedies.find(start, Goal(fault, size, smaller=point.breaks.size))
        # Nobody asked for this size, so workers that only keep jobs on time through it are offered but not recommended.
        is_dear = bool(full and fault.passes and not self.subject.stated(fault) and full.setup.is_larger_than(start))
        harmful = point.harms or (point.breaks if point.breaks.does_harm and remedies.has_requirements else None)
        lesser = None
        if (full is None or full.worsens or is_dear) and harmful and harmful.size <= size:
            lesser = yield from remedies.find(start, Goal(fault, size, True, harmful.size))
        self._share += step
        found = [each for each in (full, lesser) if each and each.setup is not self._today]
        if not (clean := [each for each in found if not each.worsens]):
            why = wording.describe_no_cure(fault, size, self._today.policy.preset)
            for cure in found[:1]:
                assert cure.worsens is not None
                settings = (yield from self._remedy(cure.setup))[0].settings
                why = wording.describe_side_effect(settings, wording.briefly(fault, size), cure.worsens)
            self._add_to(fault, why_no_remedy=why)
            return None
        self._add_to(fault, remedy=(yield from self._worded(clean[0])))
        self._dear += clean[:1] * (is_dear and not point.is_safe and clean[0] is full)
        if point.is_safe or (is_dear and not point.breaks.does_harm and clean[-1] is full):
            return None
        return clean[-1]

    def _capacity(self) -> Steps[Cure | None]:
        fault = next((each for each in self.subject.faults if each.kind == "load"), None)
        if isinstance(fault, Load) and (load := self.subject.stated(fault)):
            capacity, setup = yield from self._planner.capacity(fault, load, self._all, self._met)
            remedy = (yield from self._worded(Cure(setup, Goal(fault, load)))) if setup else None
            self._tell(capacity=capacity.model_copy(update={"remedy": remedy if remedy and remedy.settings else None}))
        return None

    def _combined(self, cures: Sequence[Cure]) -> Steps[tuple[Setup, list[Goal]]]:
        """The worst fault's remedy first. Each later one is added only if it is still needed, or else sought anew."""
        setup, kept = self._today, list[Goal]()
        for cure in (*cures, *self._dear):
            is_optional = cure not in cures  # It is taken if the others have brought its workers anyway.
            if is_optional and cure.setup.is_larger_than(setup):
                continue
            remedies = self._for_load if cure.goal.fault.kind == "load" else self._remedies
            if kept and (yield from remedies.all_hold(setup, [cure.goal])):
                kept.append(cure.goal)
                continue
            changed = setup.changed(cure.setup.changes)
            clashing = [goal for goal in kept if setup.changes.keys() & cure.setup.changes.keys()]
            if not (yield from remedies.all_hold(changed, [cure.goal, *clashing])):
                other = yield from remedies.find(setup, cure.goal)
                if other is None or other.worsens or not (yield from remedies.all_hold(other.setup, kept)):
                    continue
                changed = other.setup
            if not (is_optional and changed.is_larger_than(setup)):
                setup, kept = changed, [*kept, cure.goal]
        return setup, kept

    def _recommend(self, setup: Setup, goals: list[Goal]) -> Steps[None]:
        calm, _, criteria = yield from self._calm(setup)
        points = yield from self._breaking_points(setup, criteria, 1)
        after = {point.fault: point for point in points}
        for fault in self._findings.keys() & after.keys():
            self._add_to(fault, after=_sizes(after[fault]))
            if self._findings[fault][1].why_no_remedy and after[fault].is_safe and not self._findings[fault][0].is_safe:
                self._add_to(fault, why_no_remedy=wording.CURED_BY_THE_REST)
        remedy, price = yield from self._remedy(setup)
        left = [each for each in points if not each.is_safe]
        pairs = [(self._findings[fault][0], after[fault]) for fault in self._findings if fault in after]
        lowered = [(old, new) for old, new in pairs if new.breaks and new.breaks.size < SLACK * old.holds_at]
        text = wording.describe_recommended(remedy.settings, price, left, lowered, not calm.breaches)
        text += yield from self._delays(setup, goals)
        offered = [self._findings[each.fault][1] for each in left if each.fault in self._findings]
        if dear := [each.title for each in offered if each.remedy and each.remedy.worker_hours > remedy.worker_hours]:
            text += f" More workers would help with {listed(dear)}: state a size to survive, and they are included."
        self._tell(recommended=remedy.model_copy(update={"text": text}))


def _cure_of_first(pair: Fault, cures: Sequence[Cure | None]) -> Setup | None:
    """A pair needs at least what its first fault does."""
    goals = ((cure.goal.fault, cure.setup) for cure in cures if cure)
    return next((setup for fault, setup in goals if (fault.kind, fault.types) == (pair.family, pair.types)), None)


def _calm_of(trial: Trial) -> Calm:
    outcome = trial.outcome
    lost, duplicates = (outcome.harm(name).mean / (sum(outcome.jobs.values()) or 1) for name in ("lost", "duplicates"))
    return Calm(holds=not trial.breaches, lost=lost, duplicates=duplicates, text=wording.describe_calm(trial, outcome))


def _sizes(point: BreakingPoint) -> Sizes:
    survives = point.fault.show(point.holds_at) + " or more" * (not point.breaks) if point.holds else "none"
    return Sizes(holds_at=point.holds_at, breaks_at=point.breaks and point.breaks.size, survives=survives)


def _finding(point: BreakingPoint, is_required: bool) -> Finding:
    fault, shown = point.fault, point.breaks or point.holds
    assert shown is not None
    breach = shown.breaches[0] if shown.breaches else None
    return Finding(
        fault=fault.kind,
        target=fault.target,
        job_types=list(fault.types),
        unit=fault.unit,
        title=fault.title,
        **dict(_sizes(point)),
        aim=point.aim,
        should_survive=fault.show(point.aim),
        is_required=is_required,
        is_safe=point.is_safe,
        breaks=breach and breach.kind,
        requirement=breach and breach.check and breach.check.requirement,
        harms_at=point.harms and point.harms.size,
        holds_again_at=point.holds_again and point.holds_again.size,
        recovers=point.stuck is None if fault.passes else None,
        never_recovers_at=point.stuck and point.stuck.size,
        recovery=shown.outcome.recovery if fault.passes and not shown.has("backlog") else None,
        text=wording.describe_point(point),
    )
