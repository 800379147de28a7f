"""The steady traffic that a cell must keep up with, against which the kernel tells overload."""

import math

from engine.kernel.state import CellState
from engine.kernel.state.broker import Queue
from engine.kernel.state.stats import Traffic
from engine.kernel.stats.backlog_samples import LASTING_RUNS
from engine.planning.arrivals import mean_rate, stream_end
from engine.planning.distributions import mean_duration
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.sources import or_never
from engine.runner.table_builder import TableBuilder
from engine.spec.incidents import end_of
from engine.spec.scenario import Pool

# A count of jobs or a trace may be one burst if it is over within so many seconds, or durations of a job.
BRIEF_SECONDS, BRIEF_DURATIONS = 60, 20


def add_traffic(state: CellState, tables: TableBuilder, setup: ResolvedCell, queues: list[Queue]) -> None:
    resolved, types = setup.resolved, len(setup.resolved.job_types)
    places: dict[int, int] = {}
    for queue, leader in zip(queues, _leaders(setup), strict=True):
        queue.load.group = places.setdefault(leader, types + len(places))
    pool_of_queue = {queue: setup.pools[group.pools[0]] for group in setup.pool_groups for queue in group.queues}
    rates, mean_us = _steady_rates(resolved), 0.0
    rows = [_type_row(setup, index, pool_of_queue.get(setup.routes[index].queue)) for index in range(types)]
    for index in reversed(resolved.workflows.parents_first):
        rows[index].next_parent, state.sampling.first_parent = state.sampling.first_parent, index
    for row, route, rate in zip(rows, setup.routes, rates, strict=False):
        row.per_us, row.group = rate / 1e6, queues[route.queue].load.group
        mean_us += rate * row.duration_us
        tables.add("traffic", row)
    state.sampling.end_group = tables.reserve("traffic", len(places)) + len(places)
    # A duration or a schedule says that the traffic goes on.
    is_open = resolved.scenario.jobs or not resolved.generates
    if is_open and not any(each.every or each.cron for each in resolved.job_types):
        seconds = max(BRIEF_SECONDS, BRIEF_DURATIONS * mean_us / 1e6 / (sum(rates) or 1))
        state.sampling.brief_us = or_never(min(seconds, 0.9 * (resolved.scenario.duration or math.inf)))


def _leaders(setup: ResolvedCell) -> list[int]:
    """For each queue, one that stands for all those with which it shares workers, directly or not."""
    leaders = list(range(len(setup.queue_names)))
    for group in setup.pool_groups:
        if len(joined := {leaders[queue] for queue in group.queues}) > 1:
            first = min(joined)
            leaders = [first if leader in joined else leader for leader in leaders]
    return leaders


def _type_row(setup: ResolvedCell, index: int, pool: Pool | None) -> Traffic:
    """Only the ratios between the types' work matter, and only where their mix changes."""
    job_type, rules, trace = setup.resolved.job_types[index], setup.routes[index].rules, setup.resolved.trace
    seconds = mean_duration(job_type.duration, rules.timeout)
    if trace and (effort := trace.effort(job_type.name, timeout=rules.timeout)).attempts:
        seconds = (effort.seconds + effort.undrawn * seconds) / effort.attempts
    most = rules.retry.max_attempts
    attempts = min(1 / max(1 - job_type.fail_rate, 0.01), most if isinstance(most, int) else math.inf)
    speed, overhead = (pool.speed, pool.overhead / (rules.batch.size if rules.batch else 1)) if pool else (1, 0)
    work_us = max(attempts * (seconds / speed + overhead) * 1e6, 1)
    return Traffic(work_us=work_us, duration_us=seconds * 1e6, stretch=attempts / speed)


def _steady_rates(resolved: ResolvedScenario) -> list[float]:
    """Each type's jobs a second over whole periods, without injects, passing surges and a trace's bursts."""
    rates = [mean_rate(each) for each in resolved.job_types]
    end = stream_end(resolved) if resolved.trace or any(resolved.surges_of_type) else 0
    for index, surges in enumerate(resolved.surges_of_type):
        lasting = (each.factor for each in surges.values() if each.at < end <= end_of(each) / LASTING_RUNS)
        rates[index] = min(rates[index] * math.prod(lasting), 1e30) if rates[index] else 0
    if resolved.trace and end:
        for name, quarters in resolved.trace.counts(end / 4, 4):
            # One burst can fall in two quarters.
            rates[resolved.type_index[name]] += min(sum(quarters), 4 * sorted(quarters)[1]) / end
    if resolved.workflows:
        return [own + enqueued for own, enqueued in zip(rates, resolved.workflows.following(rates), strict=True)]
    return rates
