"""Whether an outcome breaks a set-up, and how."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from engine.results.result import Check
from engine.results.statistics import paired_difference
from engine.searching.outcome import Outcome
from engine.spec.goals import Requirement, parse_requirement, strain_of

Kind = Literal["stopped", "backlog", "lost", "duplicates", "requirement"]
HARMS: tuple[Kind, ...] = ("lost", "duplicates")
_OF_LOSS = ("lost", "dead", "dropped", "unfinished", "done", "workflows_lost")
COMPARISONS = 20  # About how many sizes a search tries.
FEW = 3  # Jobs that chance alone can lose where none was lost before.
SAME_JOBS = 0.01
MATERIAL = 0.05  # Of the harm that is done anyway. Where that is much, any change moves it a little.
OFTEN = 0.1  # Where so many jobs are lost anyway, what became of one canary shows nothing.
CLEAN_RUNS = 5  # Unless none was lost in so many runs without the fault.
HOPELESS = 1e6


@dataclass(frozen=True)
class Breach:
    kind: Kind
    amount: float = 1  # Jobs, or a requirement's figure over its limit.
    requirement: Requirement | None = None
    check: Check | None = None  # That of the worst window, if it is the one that is not met.


def deciding(check: Check) -> Check:
    """The worst window's, unless that holds."""
    window = check.worst_window
    return window if window and not window.met else check


def missed_requirements(outcome: Outcome, judged: Collection[str]) -> Iterator[Breach]:
    """One that is undecided is not shown to hold."""
    for whole, worst in zip(outcome.checks, outcome.worst_windows, strict=True):
        if whole.requirement not in judged:
            continue
        requirement = parse_requirement(whole.requirement)
        check = worst if harm_of(requirement) else deciding(whole)
        if requirement.figure.metric.name == "recovery" and check.mean is None:
            took = math.inf if outcome.recovery is None else outcome.recovery
            check = Check(requirement=check.requirement, bound=outcome.recovery, met=requirement.allows(took))
        if not check.met and (check.bound is not None or not requirement.needs_total):
            strain = HOPELESS if check.bound is None else strain_of(requirement, check.bound)
            yield Breach("requirement", strain, requirement, check)


def harm_of(requirement: Requirement) -> Kind | None:
    name = requirement.figure.metric.name
    return "lost" if name in _OF_LOSS else "duplicates" if name == "duplicates" else None


def excess(name: str, outcome: Outcome, control: Outcome, canaries: Sequence[str], fails_by_itself: bool) -> float:
    """The jobs that a run loses or repeats beyond those of the same run without the fault. 0 if that is not clear."""
    own, usual = outcome.harm(name), control.harm(name)
    count, jobs = len(own.runs), {kind: jobs for kind, jobs in control.jobs.items() if jobs}
    added = {kind: outcome.jobs.get(kind, 0) - had for kind, had in jobs.items()}
    growth = sum(map(abs, added.values())) / max(sum(jobs.values()), 1)
    expected = sum(usual.by_type.get(kind, 0) * added[kind] / had for kind, had in jobs.items())
    more = own.mean - usual.mean - expected
    with_fault, without = (sum(harm.by_type.get(kind, 0) for kind in canaries) for harm in (own, usual))
    is_telling = name != "lost" or usual.mean < OFTEN * sum(jobs.values()) or (count >= CLEAN_RUNS and not without)
    if with_fault > 0.5 + FEW * without and is_telling:
        return max(more, with_fault - without)
    if more < MATERIAL * usual.mean:
        return 0
    if outcome.is_exact and growth < SAME_JOBS:
        return max(more, 0)
    if not usual.mean:
        is_sure = outcome.is_exact or (growth < SAME_JOBS and not fails_by_itself)
        return more if is_sure or more * count >= FEW * (1 + growth) else 0
    # The control's own count is uncertain, and so is what it says of the added jobs.
    doubt = FEW * math.sqrt(usual.mean / count) * growth
    gap = paired_difference([each - expected for each in own.runs], usual.runs, COMPARISONS) if count > 2 else None
    least = gap.interval[0] if gap and gap.interval else more - (FEW + 1) * math.sqrt(usual.mean + max(expected, 0))
    return more if least > doubt and more >= 0.5 else 0
