"""An audit's sentences."""

from collections.abc import Iterator, Sequence

from engine.auditing.breaking_points import BreakingPoint
from engine.auditing.faults import Fault, NoFault
from engine.auditing.probing import NO_FAULT, Trial
from engine.auditing.result import Calm, Capacity, Finding, PoolSize, Remedy, Report
from engine.planning.cells import show_value
from engine.planning.load import Load
from engine.presets import preset
from engine.results.causes import about
from engine.results.showing import describe_check, show_part
from engine.results.usage import describe_usage, show_money
from engine.searching.judging import Breach
from engine.searching.outcome import Outcome
from engine.spec.goals import parse_requirement
from engine.units import counted, listed, show_number, show_roughly, show_share, show_time

MAX_TOLD = 3
MUCH_LONGER, LATE = 1.5, 60
CURED_BY_THE_REST = "No change for this fault alone was found, but it survives with the recommended changes."


def capital(text: str) -> str:
    """A name keeps its case, so no sentence begins with one."""
    return text[:1].upper() + text[1:]


def at_size(fault: Fault, size: float) -> str:
    return fault.describe(fault.show(size))


def briefly(fault: Fault, size: float) -> str:
    """Where the fault has just been named. A bare count would not do."""
    return fault.show(size) if fault.unit in ("factor", "seconds") else at_size(fault, size)


def _misses(breach: Breach) -> str:
    assert breach.check is not None
    check, requirement = breach.check, parse_requirement(breach.check.requirement)
    figure = (
        "" if check.mean is None else f" ({describe_check(check) if check.undecided else requirement.show(check.mean)})"
    )
    return f"{'may miss' if check.undecided else 'misses'} {check.requirement}{figure}"


def effect(fault: Fault, trial: Trial) -> str:
    """What follows the fault in a sentence."""
    breach, outcome = trial.breaches[0], trial.outcome
    if breach.kind == "stopped":
        return f"cannot be simulated to its end, because {outcome.refusal or outcome.stop_reason}"
    if breach.kind == "backlog" and trial.has("lost") and fault.passes:
        return "loses jobs, and goes on losing them after the fault has ended"
    if breach.kind == "backlog":
        return "leaves a backlog that does not clear" + ", and loses jobs" * trial.has("lost")
    if breach.kind == "requirement":
        return _misses(breach)
    others = "other " * (fault.family in ("poison", "noisy_key"))
    harm = f"loses {others}jobs" if breach.kind == "lost" else f"makes {others}jobs run twice"
    return harm + (f", and so {_misses(breach)}" if breach.check else "")


def _opening(point: BreakingPoint, broken: Trial) -> str:
    fault = point.fault
    if point.holds and fault.unit in ("factor", "seconds") and (fault.unit, point.holds.size) != ("factor", 1):
        return fault.describe(f"over {fault.show(point.holds.size)}")
    is_any = not point.holds and fault.unit == "seconds" and fault.family != "long_job"
    return fault.describe("even a moment") if is_any else at_size(fault, broken.size)


def _why(trial: Trial) -> str:
    return f" They {trial.outcome.why_lost}." if trial.has("lost") and trial.outcome.why_lost else ""


def describe_point(point: BreakingPoint) -> str:
    fault, broken = point.fault, point.breaks
    if broken is None:
        return f"It survives {at_size(fault, point.holds_at)}, the most that was tried."
    text = f"{capital(_opening(point, broken))} {effect(fault, broken)}.{_why(broken)}"
    if point.harms:
        text += f" At {fault.show(point.harms.size)} it {effect(fault, point.harms)}.{_why(point.harms)}"
    if point.stuck and point.stuck not in (broken, point.harms):
        text += f" At {fault.show(point.stuck.size)} it never recovers, although the fault has ended."
    elif point.stuck:
        text += " It never recovers."
    if point.holds_again:
        text += f" A larger fault is not always worse: it survives {fault.show(point.holds_again.size)}."
    return text


def describe_calm(trial: Trial, outcome: Outcome) -> str:
    jobs = sum(outcome.jobs.values())
    lost, repeated = (outcome.harm(name).mean for name in ("lost", "duplicates"))
    parts = [f"With no fault, at its busiest, it already {effect(NO_FAULT, trial)}."] if trial.breaches else []
    if lost:
        why = f": they {outcome.why_lost}" if outcome.why_lost else ""
        parts.append(f"{'It' if parts else 'With no fault it'} loses {show_part(lost, jobs)} of its jobs{why}.")
    if repeated:
        parts.append(f"{'It' if parts else 'With no fault it'} runs {show_part(repeated, jobs)} of its jobs twice.")
    if parts:
        parts.append("The findings leave that out.")
    return " ".join(parts) or "With no fault it holds, and loses no job."


def describe_price(hours: float, cost: float | None) -> str:
    if hours < 0.5 and (cost or 0) < 0.005:
        return "at no extra cost"
    more = f"{show_roughly(hours)} more worker-hours"
    return f"for {more} a month" if cost is None else f"costing {show_money(cost)} more a month ({more})"


def describe_cure(fault: Fault, size: float, only_harm: bool, settings: str, price: str) -> str:
    if isinstance(fault, NoFault):
        return f"With {settings} it holds, {price}."
    if only_harm:
        return (
            f"With {settings} it loses no job in {at_size(fault, size)}, {price}. No setting was found that also "
            "keeps the requirements on time."
        )
    return f"With {settings} it survives {briefly(fault, size)}, {price}."


def describe_delays(before: Outcome, after: Outcome, crashes: Sequence[Outcome]) -> str:
    """`before` and `after` are with no fault, and `crashes` under the change."""
    usual, text = before.latency_p99_by_type, ""
    slower = [name for name, p99 in after.latency_p99_by_type.items() if _is_much_longer(p99, usual.get(name))]
    if slower:
        steps = [
            f"{f'of {name} ' * (len(usual) > 1)}from {about(usual[name])} to {about(after.latency_p99_by_type[name])}"
            for name in slower
        ]
        text += f" With no fault, it raises the p99 latency {listed(steps, MAX_TOLD + 1)}."
    longest = max((each.latency_max or 0 for each in crashes), default=0)
    if longest > LATE and _is_much_longer(longest, after.latency_max):
        text += f" A job that a crash cuts short is then done up to {about(longest)} after it arrived."
    return text


def _is_much_longer(new: float, old: float | None) -> bool:
    return old is not None and new > MUCH_LONGER * old + 1


def describe_no_cure(fault: Fault, size: float, system: str | None) -> str:
    return (
        f"No setting{f' of {preset(system).title}' if system else ''} was found that survives {briefly(fault, size)}."
    )


def describe_side_effect(settings: str, cured: str, worsened: Fault) -> str:
    worse = (
        "it then does harm with no fault"
        if isinstance(worsened, NoFault)
        else f"it is then worse off with {worsened.title}"
    )
    return f"With {settings} it would survive {cured}, but {worse}."


def _scaler(pool: PoolSize, is_named: bool) -> str:
    keys = dict(pool.autoscale or {})
    target = keys.get("target")
    if keys.get("signal") == "utilization" and isinstance(target, float):
        keys["target"] = show_share(target)
    settings = (f"{key} = {show_value(value)}" for key, value in keys.items() if key != "pool")
    return f"{pool.name}: " * is_named + ", ".join(settings)


def describe_capacity(capacity: Capacity, requirements: list[str], whole: Trial) -> str:
    """`whole` judges the answer by every requirement."""
    assert capacity.usage is not None
    pools = capacity.pools
    each = f" ({listed([f'{pool.workers:,} of {pool.name}' for pool in pools], 8)})" * (len(pools) > 1)
    each *= sum(pool.workers for pool in pools) == capacity.usage.workers  # Not so where pools share a `max`.
    room = f"holds up to {show_number(capacity.holds_at or capacity.load)} times"
    room += f", and breaks at {show_number(capacity.breaks_at)}" if capacity.breaks_at else ", the most that was tried"
    load = "today's load" if capacity.load == 1 else f"{show_number(capacity.load)} times the load"
    today = (
        "as today" if capacity.usage.workers == capacity.today.workers else f"against {capacity.today.workers:,} today"
    )
    text = (
        f"For {load}, run {counted(capacity.usage.workers, 'worker')} at the peak"
        f"{each}, {today}: {describe_usage(capacity.usage)}. That {room}."
    )
    if requirements:
        text += f" It meets {listed(requirements)}."
    if scalers := [_scaler(pool, len(pools) > 1) for pool in pools if pool.autoscale]:
        text += f" The autoscaler's settings are {'; '.join(scalers)}."
    if whole.breaches:
        text += f" It still {effect(NO_FAULT, whole)}, as it does today."
    elif not requirements and capacity.latency_p95 is not None:
        text += f" That is only enough to keep up, with a p95 latency of {about(capacity.latency_p95)}."
        text += " Require a lower one for more room."
    if capacity.scaled_usage:
        scalers = [_scaler(pool, len(pools) > 1) for pool in capacity.scaled_pools if pool.autoscale]
        text += (
            f" An autoscaler would bring that down to {describe_usage(capacity.scaled_usage)} ({'; '.join(scalers)})."
        )
    return text


def describe_no_capacity(fault: Fault, trial: Trial, full: Sequence[Load]) -> str:
    text = f"No number of workers was found for {at_size(fault, trial.size)}"
    text += f": with plenty, it still {effect(fault, trial)}." if trial.breaches else "."
    limits = [f"{each.name} allows {each.shown(each.limit)} and would get {show_number(each.peak)}" for each in full]
    return text + (f" The limit is elsewhere: {listed(limits)}." if limits else "")


def headline(report: Report) -> str:
    calm, findings = report.no_fault, report.findings
    assert isinstance(calm, Calm)
    unsafe = [each for each in findings if not each.is_safe]
    if not calm.holds:
        text = calm.text.partition(". ")[0].removesuffix(".") + "."
    elif len(findings) < 2:
        text = " ".join(["One fault was tried.", findings[0].text] if findings else ["No fault was tried."])
    elif unsafe:
        text = f"It is not safe against {len(unsafe)} of the {len(findings)} faults tried."
        text += f" The worst: {_lower(unsafe[0].text)}"
    else:
        text = f"It survives all {len(findings)} faults tried, at the sizes that it should."
        text += next((f" The first to break it: {_lower(each.text)}" for each in findings if each.breaks_at), "")
    return " ".join([text, *_gate(findings), *_advice(report.recommended, unsafe)])


def _lower(text: str) -> str:
    return text[:1].lower() + text[1:]


def _gate(findings: Sequence[Finding]) -> Iterator[str]:
    required = [each for each in findings if each.is_required]
    if missed := [each.title for each in required if not each.is_safe]:
        yield f"It does not survive what it must: {listed(missed)}."
    elif required:
        yield "It survives all that it must."


def _advice(remedy: Remedy | None, unsafe: Sequence[Finding]) -> Iterator[str]:
    if remedy:
        yield remedy.text
    elif any(each.remedy for each in unsafe):
        yield "More workers would help, at the cost given with each finding."
    elif unsafe:
        yield "No change of settings was found that helps."


def describe_recommended(
    settings: str,
    price: str,
    left: Sequence[BreakingPoint],
    lowered: Sequence[tuple[BreakingPoint, BreakingPoint]],
    holds_calm: bool,
) -> str:
    """`left` are still not safe. `lowered` has the points before and after of those that now break sooner."""
    if not holds_calm:
        outcome = "still does not hold with no fault"
    elif left:
        outcome = f"is safe but for {listed([each.fault.title for each in left], MAX_TOLD + 1)}"
    else:
        outcome = "survives each fault tried, at the size that it should"
    text = f"Use {settings}, {price}. Audited again with that, it {outcome}."
    prices = [
        f"{new.fault.title} ({new.fault.show(new.holds_at)}, from {old.fault.show(old.holds_at)})"
        for old, new in lowered
    ]
    return text + (f" It has less room for {listed(prices, MAX_TOLD + 1)}." if prices else "")


def show_setting(key: str, value: object) -> str:
    is_time = key.endswith(("timeout", "lease", "grace", "base", "cap", "ttl", "heartbeat"))
    return f"{key} = {show_time(value) if is_time and isinstance(value, int | float) else value}"
