"""Why one cell does better than another: where the time went, and why jobs were lost."""

from collections import Counter
from collections.abc import Iterator

from engine.planning.cells import is_today
from engine.results.result import CellResult
from engine.spec.goals import Figure
from engine.units import show_share, show_time, unit_for

BUSY = 0.85
HOLDS_SLOTS = 0.4  # Of the time in a slot.
MAIN = 0.75  # A cause with this share needs no "mostly".
LARGE = 0.25  # Of a job's time.

# How a job is lost, after "Its lost jobs", and the heading of a column that counts them.
LOSS_CAUSES = {
    "errors": ("run out of attempts after errors", "errors"),
    "timeouts": ("run out of attempts after timeouts", "timeouts"),
    "crashes": ("run out of attempts after their workers crash", "crashes"),
    "leases": ("run out of attempts as their leases end", "leases ending"),
    "retry_budget": ("are refused a retry by the retry budget", "retry budget"),
    "queue_full": ("are turned away from a full queue", "full queue"),
    "expired": ("expire before they start", "expiry"),
    "throttled": ("are dropped by a limit", "a limit"),
    "early_ack": ("go down with a worker that had already acknowledged them", "early ack"),
    "discarded": ("are set to be dropped when their worker crashes", "dropped in a crash"),
    "unfinished": ("are still unfinished when the run ends", "unfinished"),
}
# Where a job spends its time, after "spends 5 s".
PLACES = {
    "worker": "waiting for a worker",
    "prefetch": "prefetched on a busy worker while another is idle",
    "limit": "waiting for a limit",
    "key": "behind earlier jobs of its key or partition",
    "breaker": "held by the breaker",
    "batch": "waiting for its batch",
    "broker": "waiting to be fetched by a free worker",
    "delay": "in its delay",
    "backoff": "in backoff",
    "lease": "waiting for its lease to end",
    "connection": "waiting for a connection",
    "running": "running",
}


def why_lost(cell: CellResult) -> str:
    """A phrase that can follow "Its lost jobs". Empty if none is lost."""
    return describe_losses(cell.lost_by_cause)


def describe_losses(by_cause: dict[str, float]) -> str:
    if not by_cause:
        return ""
    total, ((cause, count), *others) = sum(by_cause.values()), Counter(by_cause).most_common()
    if count < MAIN * total:
        return f"{LOSS_CAUSES[cause][0]}, or {LOSS_CAUSES[others[0][0]][0]}"
    return "mostly " * (count < 0.95 * total) + LOSS_CAUSES[cause][0]


def time_spent(cell: CellResult, job_type: str | None = None) -> dict[str, float]:
    """The mean seconds in each place. Empty if the jobs were seen too seldom to tell."""
    if job_type:
        return cell.time_spent.get(job_type, {})
    jobs = {name: cell.by_type[name]["jobs"] or 0 for name in cell.time_spent}
    seen, seconds = sum(jobs.values()), dict.fromkeys(PLACES, 0.0)
    for name, places in cell.time_spent.items():
        for place, each in places.items():
            seconds[place] += each * jobs[name] / seen
    return {place: each for place, each in seconds.items() if each and seen > (cell.metrics["jobs"] or 0) / 2}


def about(seconds: float) -> str:
    size = unit_for("seconds", seconds)[0]
    return show_time(float(f"{seconds / size:.2g}") * size)


def _subject(job_type: str | None) -> str:
    return f"average job of {job_type}" if job_type else "average job"


def _how_busy(cell: CellResult, place: str, has_one_pool: bool) -> str:
    """More workers are no remedy if something else holds their slots. Utilization is of the whole fleet."""
    if place != "worker":
        return ""
    spent, busy = time_spent(cell), cell.metrics["utilization"] or 0
    in_slot = spent.get("running", 0) + spent.get("connection", 0)
    for seconds, what in ((spent.get("connection", 0), PLACES["connection"]), (_wasted(cell), "on attempts that fail")):
        if seconds > HOLDS_SLOTS * in_slot > 0:
            share = "nearly all" if seconds > 0.95 * in_slot else f"about {show_share(round(seconds / in_slot, 1))}"
            return f" The workers spend {share} of their busy time {what}."
    if busy < BUSY or not has_one_pool:
        return ""
    share = "over 99%" if busy > 0.99 else show_share(round(busy, 2))
    return f" The workers are {share} busy, so they have little spare capacity to clear a backlog."


def explain_gain(name: str, worse: CellResult, better: CellResult, gain: Figure, has_one_pool: bool) -> Iterator[str]:
    """`name` is that of the worse cell."""
    opening = "Today" if is_today(name) else f"With {name}"
    if gain.metric.name in ("lost", "done", "workflows_lost"):
        yield from [f"{opening}, the lost jobs {why}." for why in [why_lost(worse)] if why]
    elif gain.is_time_of_jobs or gain.metric.name in ("recovery", "on_time", "makespan", "backlog_max"):
        before, after = (time_spent(cell, gain.job_type) for cell in (worse, better))
        # Jobs that were too quick to be seen spent at most their latency in any place.
        latency = better.mean(Figure.named("latency_mean", gain.job_type))
        if not before or (not after and latency is None):
            return
        rests = {place: after.get(place, 0) if after else latency or 0 for place in before}
        place = max(before, key=lambda each: before[each] - rests[each])
        spent, rest = before[place], rests[place]
        # The estimates are rough, so a small difference would be no evidence.
        if rest < (1 - LARGE) * spent and spent >= LARGE / 2 * sum(before.values()):
            where = PLACES[place]
            if (
                place == "running"
                and _wasted(worse, gain.job_type) - _wasted(better, gain.job_type) > (spent - rest) / 2
            ):
                where += ", failed attempts included"
            against = "at most " * (not after) + about(rest) if rest > min(spent / 1000, 1) else "next to none"
            spends = f"spends about {about(spent)} {where}, against {against}"
            yield f"{opening}, the {_subject(gain.job_type)} {spends}.{_how_busy(worse, place, has_one_pool)}"


def _wasted(cell: CellResult, job_type: str | None = None) -> float:
    wasted, jobs = (cell.mean(Figure.named(name, job_type)) or 0 for name in ("wasted_seconds", "jobs"))
    return wasted / max(jobs, 1)


def explain_alone(cell: CellResult, figure: Figure, has_one_pool: bool) -> Iterator[str]:
    """For a cell that has no rival: the main cause of that figure."""
    if figure.metric.name in ("lost", "done", "workflows_lost", "dead", "dropped", "unfinished"):
        yield from [f"Its lost jobs {why}." for why in [why_lost(cell)] if why]
    elif figure.is_time_of_jobs or figure.metric.name in ("recovery", "on_time"):
        seconds = time_spent(cell, figure.job_type)
        waits = {place: each for place, each in seconds.items() if place not in ("running", "delay")}
        place = max(waits, key=waits.__getitem__, default="")
        if place and waits[place] >= LARGE * sum(seconds.values()):
            spends = f"spends about {about(waits[place])} {PLACES[place]}"
            yield f"The {_subject(figure.job_type)} {spends}.{_how_busy(cell, place, has_one_pool)}"
