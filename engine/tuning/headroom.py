"""How much more load a cell takes before it breaks, judged as tuning itself judges."""

from functools import partial

from engine.planning.estimates import late_incident
from engine.planning.plan import Plan
from engine.planning.replications import MIN_GROWTH
from engine.results.contest import guarded
from engine.results.result import CellResult
from engine.results.showing import describe_check
from engine.searching.edges import Answer, find_edge
from engine.searching.judging import HARMS, Breach, excess
from engine.searching.outcome import Outcome
from engine.searching.steps import Steps, probe
from engine.spec.goals import parse_requirement, strain_of
from engine.tuning.result import Headroom, times_the_load
from engine.tuning.space import Space
from engine.units import show_number

FACTORS = (1.1, 1.25, 1.5, 2, 3, 5, 10)  # Over the load at which it is known to hold.
MORE_REPLICATIONS = 4  # Times as many, where the usual ones leave a requirement undecided.
MOST_WORK = 10**7  # Of those at one load, in jobs.


def breach_of(plan: Plan, outcome: Outcome, usual: Outcome) -> Breach | None:
    """What goes wrong at more load, if anything. `usual` is the same cell on the same replications at its own load."""
    if outcome.refusal or outcome.stop_reason:
        return Breach("stopped")
    unmet = []
    for check in outcome.checks:
        requirement = parse_requirement(check.requirement)
        if check.requirement in outcome.unmeasured:
            unmet.append(Breach("requirement", 1, requirement, check.model_copy(update={"bound": None, "met": False})))
        elif not check.met:
            unmet.append(Breach("requirement", strain_of(requirement, check.bound or 0), requirement, check))
    unmet.sort(key=lambda each: (is_in_doubt(each), -each.amount))
    if unmet and not is_in_doubt(unmet[0]):
        return unmet[0]
    if outcome.overloaded:
        return Breach("backlog")
    harms = (Breach(name) for name in HARMS if name in guarded(plan) and excess(name, outcome, usual, (), True))
    return next(harms, unmet[0] if unmet else None)


def is_in_doubt(breach: Breach) -> bool:
    return breach.check is not None and breach.check.undecided


def effect(breach: Breach) -> str:
    """What can follow a cell's name."""
    if check := breach.check:
        return f"{'may miss' if check.undecided else 'misses'} {check.requirement} ({describe_check(check)})"
    effects = {"backlog": "is overloaded", "lost": "loses more jobs", "duplicates": "runs more jobs twice"}
    return effects.get(breach.kind, "is stopped early")


def find_headroom(space: Space, index: int, best: CellResult) -> Steps[Headroom]:
    """Of a cell that the verdict has found to meet the requirements at `space.load`, which is not asked again."""
    subject = "Today's set-up" if index == space.today else "The best configuration"
    if best.overloaded:
        text = f"{subject} has no headroom: it is already overloaded."
        return Headroom(holds_at=None, breaks_at=1, breaks="backlog", text=text)
    breaches: dict[float, Breach | None] = {}
    refused = set()

    def trial(factor: float, count: int) -> Steps[Outcome]:
        outcome = yield from probe(factor, partial(space.cell, index, factor), count)
        usual = outcome
        if any(outcome.harm(name).mean for name in guarded(space.sample)):
            usual = yield from probe(1, partial(space.cell, index), count)
        breaches[factor] = breach_of(space.sample, outcome, usual)
        if outcome.refusal:
            refused.add(factor)
        return outcome

    def ask(factor: float, is_thorough: bool) -> Steps[Answer]:
        if factor == space.load:
            return Answer(happens=False, is_final=True)
        count = space.replications if is_thorough else 1
        outcome = yield from trial(factor, count)
        # A cell that took many runs to confirm would otherwise seem to break at once.
        most = max(MORE_REPLICATIONS * space.replications, best.replications)
        while (breach := breaches[factor]) and is_in_doubt(breach):
            more = min(MORE_REPLICATIONS * count, most, int(MOST_WORK * count / max(outcome.work, 1)))
            if more < MIN_GROWTH * count:
                break
            outcome = yield from trial(factor, count := more)
        return Answer(breaches[factor] is not None, outcome.is_exact or count >= space.replications)

    below, at = yield from find_edge([space.load, *(float(f"{space.load * each:.3g}") for each in FACTORS)], ask)
    assert below is not None
    breach = None if at is None or at in refused else breaches[at]
    holds = f"holds{' over the whole run' * best.hides_bad_stretch} up to {times_the_load(below)}"
    if at is None or breach is None:
        text = f"{subject} {holds}, the most that {'can be simulated' if at else 'was tried'}."
    elif below == 1:
        text = f"{subject} has next to no headroom: at {times_the_load(at)} it {effect(breach)}."
    else:
        text = f"{subject} {holds}; at {show_number(at)} times it {effect(breach)}."
    resolved = space.cell(index, below).setup.resolved
    if below > 1 and (late := late_incident(resolved)) is not None:
        text += f" But at that load the jobs stop before the {resolved.scenario.incidents[late].kind} begins."
    return Headroom(
        holds_at=below,
        breaks_at=at if breach else None,
        breaks=breach.kind if breach else None,
        requirement=breach.check.requirement if breach and breach.check else None,
        text=text,
    )
