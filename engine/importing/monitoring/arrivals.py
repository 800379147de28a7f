"""When new jobs came: the counts less their retries, and then as rates, profiles and surges."""

from dataclasses import dataclass

import numpy as np

from engine.importing.facts import Basis, Findings
from engine.importing.monitoring.flows import Flow, own_counts
from engine.importing.monitoring.profiles import Shape, best_shape, cost, unexplained, without_spikes
from engine.importing.monitoring.stretches import Stretch, calm, ratio
from engine.importing.monitoring.timeline import Timeline
from engine.importing.run_times import Floats, rounded
from engine.units import listed, show_share, show_time

_MISMATCH = 0.1  # Between the jobs sent and those run, beyond which the count of the first is not believed.
_SHARING_TYPES = 3
_ROUGH = 2
_LEVEL_STEPS = 30


@dataclass(frozen=True, eq=False)
class Arrivals:
    counts: Floats
    source: str
    are_counted: bool  # Rather than worked out from the jobs that ran.


def first_arrivals(timeline: Timeline, flow: Flow, outages: list[Stretch], backlog: Floats | None) -> Arrivals | None:
    arrivals, sent, attempts, retried, lost = (
        own_counts(timeline, role, flow.type) for role in ("arrivals", "sent", "attempts", "retried", "lost")
    )
    if arrivals is not None:
        return Arrivals(arrivals, timeline.source("arrivals"), True)
    ran = flow.ended if attempts is None else attempts
    growth = np.zeros(timeline.steps) if backlog is None else np.diff(filled(backlog), prepend=filled(backlog)[0])
    if retried is not None and attempts is not None:
        retries = retried
    else:
        retries = np.zeros(timeline.steps) if flow.failed is None else flow.failed
        retries = retries if lost is None else (retries - lost).clip(min=0)
    if sent is not None and _is_believable(sent, ran, growth, retries, backlog is not None):
        if retried is not None:  # Celery sends a retry in the instant when it counts it.
            return Arrivals(_never_negative(sent - retried), timeline.source("sent", "retried"), True)
        return Arrivals(_without_retries(sent, retries, outages), timeline.source("sent", "failed"), True)
    if ran is None:
        return None
    counts = _without_retries(_never_negative(ran + growth), retries, outages)
    return Arrivals(counts, timeline.source("attempts", "done", "batches", "backlog"), False)


def _is_believable(sent: Floats, ran: Floats | None, growth: Floats, retries: Floats, has_backlog: bool) -> bool:
    """Some senders may not report, and Sidekiq counts a scheduled job again when it falls due."""
    if ran is None:
        return True
    both = ~np.isnan(sent + ran)
    given, taken = sent[both].sum(), (ran + growth)[both].sum()
    slack = _MISMATCH * taken + 20 * bool(given)
    return bool(given >= taken - slack and (not has_backlog or given <= taken + slack + np.nansum(retries)))


def _never_negative(counts: Floats) -> Floats:
    """A step's shortfall is taken from the next ones, so that the total stays."""
    sums = np.maximum.accumulate(np.nancumsum(counts).clip(min=0))
    return np.diff(sums, prepend=0) + 0 * counts


def _without_retries(counts: Floats, retries: Floats, outages: list[Stretch]) -> Floats:
    """A retry comes some time after its failure. Those of an outage are taken from what stands out in and after it."""
    quiet = calm(outages, len(counts))
    share = min(ratio(retries, counts, quiet), 0.99)
    first = counts * (1 - share)
    for outage in outages:
        start, stop = outage.steps.start, outage.steps.stop
        before = first[:start][quiet[:start]][-_LEVEL_STEPS:]
        level = np.nanmean(before if np.isfinite(before).sum() > 2 else np.nan_to_num(first[quiet]))
        after = slice(start, stop + 2 * (stop - start) + _LEVEL_STEPS // 3)
        excess = np.nan_to_num(first[after] - level).clip(min=0)
        due = np.nansum(retries[outage.steps] - share * counts[outage.steps]) * (1 - share)
        # They cannot be more than stand out: later ones fall after the period, or never come.
        first[after] -= excess * min(max(min(due, np.nansum(first[after] - level)), 0) / max(excess.sum(), 1e-9), 1)
    return first


def filled(values: Floats) -> Floats:
    """Each gap as the steps on either side of it."""
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))


def add_arrivals(found: Findings, timeline: Timeline, arrivals: dict[str, Arrivals]) -> None:
    step, steps = timeline.step, timeline.steps
    whole = {name: filled(each.counts) for name, each in arrivals.items()}
    levelled = {name: without_spikes(counts, step) for name, counts in whole.items() if counts.any()}
    shapes = {name: best_shape(counts, step) for name, (counts, _) in levelled.items()}
    shared, sharing = _shared_shape({name: counts for name, (counts, _) in levelled.items()}, shapes, step)
    if shared:
        found.add(("scenario", "profile"), shared.profile(step), arrivals[sharing[0]].source, Basis.INFERRED)
    rough = []
    for name, (counts, spikes) in levelled.items():
        source, shape = arrivals[name].source, shapes[name]
        if shared and name in sharing:
            shape = Shape(shared.period, shared.width, shared.levels * counts.sum() / shared.expected(steps).sum())
        elif shared or len(shape.levels) > 1:
            found.add(("job_types", name, "profile"), shape.profile(step), source, Basis.INFERRED)
        found.add(("job_types", name, "rate"), rounded(shape.levels.mean() / step, 4), source, Basis.INFERRED)
        expected = shape.expected(steps)
        for number, spike in enumerate(spikes, start=1):
            surge = {"kind": "surge", "type": name, "at": round(spike * step, 3), "duration": step}
            surge["factor"] = rounded(whole[name][spike] / expected[spike])
            found.add(("incidents", f"surge {number} of {name}"), surge, source, Basis.INFERRED)
        if unexplained(counts, expected) > _ROUGH:
            rough.append(name)
    _add_unknowns(found, timeline, arrivals, rough)


def _shared_shape(counts: dict[str, Floats], own: dict[str, Shape], step: float) -> tuple[Shape | None, list[str]]:
    """One profile for the types that rise and fall together, if there are several."""
    varying = [name for name, shape in own.items() if len(shape.levels) > 1]
    if len(varying) < _SHARING_TYPES:
        return None, []
    total = np.sum([counts[name] for name in varying], axis=0)
    shared, steps = best_shape(total, step), len(total)
    expected = shared.expected(steps) / total.sum()
    sharing = [
        name
        for name, each in counts.items()
        if cost(each, expected * each.sum(), 1) <= cost(each, own[name].expected(steps), len(own[name].levels))
    ]
    return (shared, sharing) if len(sharing) >= _SHARING_TYPES else (None, [])


def _add_unknowns(found: Findings, timeline: Timeline, arrivals: dict[str, Arrivals], rough: list[str]) -> None:
    found.lacks(
        f"Bursts shorter than a step of {show_time(timeline.step)}, and which jobs follow others. Within a step jobs "
        "arrive one by one at random, so real waits may be longer.",
        "Record the jobs.",
    )
    if rough:
        found.lacks(
            f"The quick ups and downs of {listed(rough)}. A profile cannot hold them all, so real waits may be longer.",
            "Import a shorter period, such as the busiest hours.",
        )
    if derived := [name for name, each in arrivals.items() if not each.are_counted]:
        found.lacks(
            f"When the jobs of {listed(derived)} were sent: no count of that matches the jobs that ran. Those, and "
            "any growth of the backlog, stand in, which can hide peaks.",
            "Have every process that sends jobs report it (in Celery, task_send_sent_event), or record the jobs.",
        )
    if missing := max(float(np.isnan(each.counts).mean()) for each in arrivals.values()):
        found.lacks(
            f"What came in the {show_share(missing)} of the period that has no data. The rates around it stand in.",
            "Import a period with no gaps.",
        )
