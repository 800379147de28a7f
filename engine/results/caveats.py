"""What else to know before acting on a verdict."""

import math
from collections.abc import Iterator

from engine.results import trust
from engine.results.causes import why_lost
from engine.results.comparing import MUCH_WORSE
from engine.results.contest import COSTS, LOST, Contest, guarded, is_full
from engine.results.headline import Headline
from engine.results.result import CellResult
from engine.results.settling import allowing
from engine.results.showing import describe_bad_stretch, describe_checks, show_figure, show_part
from engine.spec.evidence import Evidence
from engine.spec.goals import Figure
from engine.spec.incidents import Outage, Slowdown
from engine.spec.retry import BACKOFF_KEYS
from engine.units import listed, show_time

MAX_STOP_REASONS = 3
_SJF = "knows each job's true duration, which a real queue does not"


def caveats(contest: Contest, headline: Headline) -> Iterator[str]:
    """Sentences that belong with the headline."""
    if leader := headline.leader:
        subject = headline.names.as_subject(leader)
        if hidden := [check for check in leader.checks if check.hides_bad_stretch]:
            misses = listed([f"{check.requirement} ({describe_bad_stretch(check)})" for check in hidden])
            is_clear = any(check.worst_window and check.worst_window.missed for check in hidden)
            yield f"{subject} has a bad stretch that {'misses' if is_clear else 'may miss'} {misses}."
        elif len(contest.cells) == 1 and (stretch := _bad_stretch(leader)):
            yield stretch
        facts = [*["is overloaded: jobs pile up for as long as the run lasts"] * leader.overloaded]
        is_at_limit = is_full(leader.metrics["utilization"], contest.is_steady) and not leader.overloaded
        if is_at_limit and contest.objective.name in COSTS:
            facts.append(
                "leaves its workers next to no idle time, so a longer run or a little more load may do far worse"
            )
        facts += _losses(contest, headline, leader)
        if (merged := leader.metrics["merged"]) and not all(cell.metrics["merged"] for cell in contest.cells):
            facts.append(f"merges {_of(merged, leader.metrics['jobs'], 'job')}, which never run")
        if facts:
            yield f"{subject} {', and '.join(facts)}."
        if _uses_sjf(contest, leader):
            yield f"The sjf order {_SJF}."
    yield from _of_faults(contest, headline)
    yield from _of_timeouts(contest, headline)
    yield from trust.warnings(_evidence(contest))


def _evidence(contest: Contest) -> Evidence | None:
    return next(iter(contest.setups.values())).resolved.scenario.evidence


def _of_faults(contest: Contest, headline: Headline) -> Iterator[str]:
    leader, present = headline.leader, headline.names.present
    remedy = "Set the type's fail_rate and fault_duration, or record jobs under other waits."
    if leader and (doubt := contest.fault_doubt):
        longer = "for ever" if math.isinf(doubt.rival_waits) else show_time(doubt.rival_waits)
        yield (
            f"The data does not show how long a fault of {doubt.job_type} lasts, and {headline.names.of(leader)} waits "
            f"{show_time(doubt.waits)} in all for one to end, where {headline.names.of(doubt.rival)} waits {longer}. "
            f"{remedy}"
        )
    elif leader and (types := _newly_unproven(contest, leader, present)):
        yield f"Its retries save jobs of {listed(types)} only if their faults are short, which the data does not show."
    elif leader and (known := next(trust.beyond_the_record(contest.setups[leader.name]), None)):
        yield (
            f"How many jobs of {known.type} its longer retries save is a guess: no recorded job was tried again after "
            f"{show_time(known.longest or 0)} of waiting."
        )
    elif not _evidence(contest) and _backoffs_meet_timeless_failures(contest):
        yield "Failures here do not depend on time, which favours the shortest backoff (set fault_duration)."


def _of_timeouts(contest: Contest, headline: Headline) -> Iterator[str]:
    """A recording has one run time for a job that never timed out."""
    present, shown = headline.names.present, filter(None, (headline.leader, headline.other))
    if present and _evidence(contest):
        before = present.lost_by_cause.get("timeouts", 0)
        if cell := next((each for each in shown if each.lost_by_cause.get("timeouts", 0) > 2 * before + 1), None):
            yield (
                f"A job that {headline.names.of(cell)} cuts off is taken to need as long on every attempt, which the "
                "data does not show. If a retry may be quicker, fewer are lost."
            )


def _newly_unproven(contest: Contest, leader: CellResult, present: CellResult | None) -> list[str]:
    if present is None:  # As among a search's finalists, which may all retry at once.
        return trust.unproven_retries(contest.setups[leader.name]) if _evidence(contest) else []
    new, old = contest.setups[leader.name], contest.setups[present.name]
    return [
        name
        for name in trust.unproven_retries(new)
        if name in old.resolved.type_index and trust.total_wait(new, name) != trust.total_wait(old, name)
    ]


def _of(count: float, total: float | None, noun: str) -> str:
    """ "about 1 job in 27,000" or "13% of its jobs"."""
    part = show_part(count, total or 0)
    return f"about {part.replace(' in ', f' {noun} in ')}" if " in " in part else f"{part} of its {noun}s"


def _losses(contest: Contest, headline: Headline, leader: CellResult) -> Iterator[str]:
    told = [*headline.changes.gains, *headline.changes.prices] if headline.changes else []
    if (lost := leader.metrics["workflows_lost"]) and Figure.named("workflows_lost") not in told:
        yield f"loses {_of(lost, leader.metrics['workflows'], 'workflow')}"
    if (lost := leader.metrics["lost"]) and LOST not in told:
        fewest = min(contest.eligible, key=lambda cell: cell.metrics["lost"] or 0)
        fewer = show_part(fewest.metrics["lost"] or 0, fewest.metrics["jobs"] or 0)
        against = f" (against {fewer} for {headline.names.of(fewest)})" * (
            lost > MUCH_WORSE * (fewest.metrics["lost"] or 0)
        )
        yield f"loses {_of(lost, leader.metrics['jobs'], 'job')}{against}: they {why_lost(leader)}"


def _bad_stretch(cell: CellResult) -> str:
    worst = next(iter(cell.worst_windows), None)
    if not (
        worst
        and worst.mean
        and worst.of.is_time_of_jobs
        and worst.mean > MUCH_WORSE * (cell.mean(worst.of.whole_run) or 0)
    ):
        return ""
    when = f"the worst {show_time(worst.seconds)}, from {show_time(worst.start or 0)} into the run"
    return f"For the jobs of {when}, {worst.of.whole_run.label} is {show_figure(cell, worst.of)}."


def _uses_sjf(contest: Contest, cell: CellResult) -> bool:
    return any(rules.order == "sjf" for rules in contest.setups[cell.name].rules)


def _backoffs_meet_timeless_failures(contest: Contest) -> bool:
    setups = list(contest.setups.values())
    resolved = setups[0].resolved
    fails = any(each.fail_rate or each.poison_rate or each.hang_rate for each in resolved.job_types)
    fails |= bool(resolved.trace and resolved.trace.playback.jobs.has_failures) or any(
        c.metrics["timeouts"] for c in contest.cells
    )
    if len(setups) < 2 or not fails or not any(cell.metrics["retries"] for cell in contest.cells):
        return False
    timed = (
        any(each.fail_rate and each.fault_duration is not None for each in resolved.job_types)
        or any(isinstance(incident, Outage | Slowdown) for incident in resolved.scenario.incidents)
        or any(each.capacity or each.rate for each in resolved.scenario.dependencies)
        or any(rules.limits.throttled == "fail" for setup in setups for rules in setup.distinct_rules)
    )
    backoffs = {
        frozenset(tuple(getattr(rules.retry, key) for key in sorted(BACKOFF_KEYS)) for rules in setup.distinct_rules)
        for setup in setups
        if any(rules.backs_off for rules in setup.distinct_rules)
    }
    return not timed and len(backoffs) > 1


def _of_stopped(contest: Contest) -> Iterator[str]:
    stopped: dict[str, list[str]] = {}
    for cell in contest.cells if len(contest.cells) > 1 else ():
        if cell.stopped:
            stopped.setdefault(cell.why_stopped, []).append(cell.name)
    for reason, names in list(stopped.items())[:MAX_STOP_REASONS]:
        yield f"{listed(names)} {'was' if len(names) == 1 else 'were each'} stopped early because {reason}."
    if rest := [name for names in list(stopped.values())[MAX_STOP_REASONS:] for name in names]:
        yield f"Also stopped early: {listed(rest)}."


def _has_more(harm: str, cell: CellResult, other: CellResult) -> bool:
    return (cell.metrics[harm] or 0) > MUCH_WORSE * (other.metrics[harm] or 0)


def notes(contest: Contest, headline: Headline) -> Iterator[str]:
    leader, objective, name_of = headline.leader, contest.objective, headline.names.as_subject
    if leader and leader.checks:
        yield f"{name_of(leader)} meets {describe_checks(leader.checks)}."
    if (
        leader
        and leader.hides_bad_stretch
        and (steady := next((cell for cell in contest.ranked if not cell.hides_bad_stretch), None))
    ):
        yield f"The best that meets them in the worst window too is {headline.names.of(steady)}."
    if names := [cell.name for cell in contest.cells if cell.overloaded and cell is not leader]:
        yield f"Overloaded, so that latency depends on the length of the run: {listed(names)}."
    yield from _of_stopped(contest)
    ahead = [cell for cell in contest.excluded_ahead if cell.meets_requirements and cell.name in contest.ruled_out]
    if ahead and ahead[0] is not headline.other:
        reason = contest.ruled_out[ahead[0].name]
        figure = f"{objective.label} ({show_figure(ahead[0], objective)})"
        yield f"{name_of(ahead[0])} looks better on {figure}, but {reason}."
    harm = next(
        (name for name in guarded(contest.plan) if ahead and leader and _has_more(name, ahead[0], leader)), None
    )
    if (
        harm
        and not contest.trade_off
        and not ahead[0].overloaded
        and (allowed := allowing(Figure.named(harm), ahead[0]))
    ):
        yield f"To let {headline.names.of(ahead[0])} compete despite its {Figure.named(harm).label}, require {allowed}."
    # Between cells that both lose no job, say, there is no gap for more runs to settle.
    unequal = [cell for cell in contest.unbeaten if cell.mean(objective) or contest.ranked[0].mean(objective)]
    is_open = bool(unequal) and not contest.is_unproven and not headline.is_tie_close
    if is_open:
        worst = unequal[-1]
        figure = show_figure(worst, objective, with_margin=True)
        yield f"A tie is not equality: {headline.names.of(worst)} averages {figure}."
    if is_open or contest.may_be_better or (contest.undecided and not leader):
        if contest.plan.looks > 1 or contest.plan.is_adaptive:
            yield "The default number of runs could not settle this. Set replications to a larger number."
        else:
            yield "More runs may settle this. Leave replications out, and QueueLab makes as many as it needs."
    if any(_uses_sjf(contest, cell) for cell in contest.cells) and not (leader and _uses_sjf(contest, leader)):
        yield f"The sjf order {_SJF}."
    if contest.is_unproven and contest.plan.requirements:
        yield "With one run there is no 95% bound, so the requirements were tried on that run's figures."
    if leader and (duplicates := leader.metrics["duplicates"]):
        yield f"{name_of(leader)} runs {_of(duplicates, leader.metrics['jobs'], 'job')} again, as duplicates."
    if _evidence(contest) and not contest.fault_doubt:
        others = (cell for cell in contest.cells if cell is not leader)
        if names := [cell.name for cell in others if _newly_unproven(contest, cell, headline.names.present)]:
            yield f"The data does not show what retries as quick as those of {listed(names)} would save."
    yield from trust.remarks(_evidence(contest))
