"""A cell's job types, routes, queues and dependencies at time 0."""

import math

from engine.kernel.codes import NONE, UNLIMITED, Cause, Feature
from engine.kernel.key_draws import KEYS_AHEAD, key_distribution
from engine.kernel.state import CellState
from engine.kernel.state.broker import JobType, Queue, Route, Subqueue
from engine.kernel.state.faults import Breaker, Dependency
from engine.kernel.state.fields import clone
from engine.kernel.state.workflows import Stage
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.limit_tables import LimitTables, add_sequence_by_key, rate_limit, unique_limit
from engine.runner.rule_rows import RuleRows, queue_row
from engine.runner.sources import or_never
from engine.runner.table_builder import TableBuilder
from engine.runner.traffic_rows import add_traffic
from engine.spec.values import microseconds

# Enough bands of duration that a huge backlog leaves few jobs in each, and few enough to stay in the cache.
MIN_SJF_BUCKETS, MAX_SJF_BUCKETS = 63, 1 << 16
JOBS_PER_SJF_BUCKET = 16
# What a job waits for as it starts: the dependency whose breaker holds it, a rate and a concurrency. Each may be NONE.
_Needs = tuple[int, int, int]


def add_broker(
    state: CellState, tables: TableBuilder, setup: ResolvedCell, jobs: float
) -> tuple[list[Queue], LimitTables]:
    of_rules = {id(rules): rules for rules in setup.rules}
    rows = {identity: queue_row(rules) for identity, rules in of_rules.items()}
    queues = [clone(rows[id(rules)]) for rules in setup.rules]
    routes = [Route(queue=route.queue, retry_route=route.retry_route) for route in setup.routes]
    limits = LimitTables(tables, setup, queues, routes)
    dependencies = _add_dependencies(state, tables, setup)
    _add_types(tables, setup)
    add_traffic(state, tables, setup, queues)
    _add_routes(state, tables, setup, routes)
    needs = _needs_at_start(setup, routes)
    held = {(route.queue, need) for route, need in zip(routes, needs, strict=True) if need[0] != NONE}
    sjf_buckets = int(min(jobs / JOBS_PER_SJF_BUCKET, MAX_SJF_BUCKETS) / (len(queues) + len(held)))
    for queue, rules, members in zip(queues, setup.rules, setup.routes_of_queue, strict=True):
        queue.index = tables.add("queues", queue)
        queue.weight = setup.policy.weights.get(setup.queue_names[queue.index], 1)
        if rules.batch:
            queue.connection_pool = min(setup.pooled_dependencies(queue.index), default=NONE)
        types = [setup.routes[number].job_type for number in members]
        ranks = [{"fair": n, "priority": setup.resolved.job_types[n].priority}.get(rules.order, 0) for n in types]
        bucket_of_rank = {rank: bucket for bucket, rank in enumerate(sorted(set(ranks)))}
        queue.bucket_count = max(sjf_buckets, MIN_SJF_BUCKETS) if rules.order == "sjf" else len(bucket_of_rank)
        subqueues = _add_subqueues(tables, queue, [needs[number] for number in members], dependencies)
        for number, rank in zip(members, ranks, strict=True):
            routes[number].bucket, routes[number].subqueue = bucket_of_rank[rank], subqueues[needs[number]]
    state.run.queue_count, state.run.subqueue_count = len(queues), tables.lengths["subqueues"]
    tables.reserve("queue_counts", len(queues) if state.features & Feature.REROUTES else 0)
    tables.reserve("subqueue_ring", state.run.subqueue_count)
    state.run.overfull = tables.bitset(len(queues))
    if state.features & Feature.KEYS:
        state.run.history = NONE if _is_sure_of_order(setup, routes) else add_sequence_by_key(tables)
        state.run.has_skew = any(each.keys and each.keys.skew for each in setup.resolved.job_types)
        tables.reserve("drawn_keys", KEYS_AHEAD * any(each.keys for each in setup.resolved.job_types))
    state.features |= Feature.METERS * bool(tables.lengths["limits"]) | Feature.RULES * (tables.lengths["rules"] > 1)
    state.features |= (Feature.WORKER_LIMITS | Feature.PREFETCH | Feature.REDELIVERY) * bool(limits.on_worker)
    return queues, limits


def _is_sure_of_order(setup: ResolvedCell, routes: list[Route]) -> bool:
    """No job can be done out of order if they all wait in the same sequences, and start one by one."""
    sequences = {route.sequence for route in routes}
    return len(sequences) == 1 and NONE not in sequences and not any(rules.batch for rules in setup.rules)


def _add_routes(state: CellState, tables: TableBuilder, setup: ResolvedCell, rows: list[Route]) -> None:
    rule_rows = RuleRows(tables, setup)
    for route, row in zip(setup.routes, rows, strict=True):
        is_by_key = row.sequence != NONE or row.parking_rate not in (NONE, row.rate)
        is_by_key |= row.parking_concurrency not in (NONE, row.concurrency)
        is_replaced = route.rules.unique is not None and route.rules.unique.keep == "last"
        row.rules = rule_rows.index_for(route, waits_in_broker=is_by_key or is_replaced)
        if (row.sequence & row.parking_rate & row.parking_concurrency) != NONE:
            state.features |= Feature.PARKING | Feature.REDELIVERY
        tables.add("routes", row)


def _needs_at_start(setup: ResolvedCell, rows: list[Route]) -> list[_Needs]:
    needs = []
    for route, row in zip(setup.routes, rows, strict=True):
        called = setup.resolved.dependency_of_type[route.job_type] if setup.breaker_holds else None
        limits = (row.rate, row.concurrency) if route.rules.limits.throttled == "wait" else (NONE, NONE)
        needs.append((NONE if called is None else called, *limits))
    return needs


def _add_subqueues(
    tables: TableBuilder, queue: Queue, needs: list[_Needs], dependencies: list[Dependency]
) -> dict[_Needs, int]:
    main = next((each for each in needs if each[0] == NONE), (NONE, NONE, NONE))
    subqueues = dict.fromkeys([main, *needs], 0)
    for each in subqueues:
        dependency, rate, concurrency = each
        subqueue = Subqueue(queue=queue.index, dependency=dependency, rate=rate, concurrency=concurrency)
        subqueues[each] = tables.add("subqueues", subqueue)
        if each == main or dependency != NONE:
            subqueue.filled = tables.bitset(queue.bucket_count)
            subqueue.first_bucket = tables.reserve("buckets", queue.bucket_count)
        if dependency != NONE:
            subqueue.next_of_dependency = dependencies[dependency].first_subqueue
            dependencies[dependency].first_subqueue = subqueues[each]
    queue.first_subqueue, queue.end_subqueue = subqueues[main], subqueues[main] + len(subqueues)
    return subqueues


def _add_types(tables: TableBuilder, setup: ResolvedCell) -> None:
    resolved = setup.resolved
    for index, (each, dependency) in enumerate(zip(resolved.job_types, resolved.dependency_of_type, strict=True)):
        row = JobType(
            delay_us=microseconds(each.delay) if isinstance(each.delay, int | float) else NONE,
            deadline_us=NONE if each.deadline is None else microseconds(each.deadline),
            dependency=NONE if dependency is None else dependency,
            fail_rate=each.fail_rate,
            lasting_faults=each.fault_duration is not None,
            has_rare_faults=bool(each.poison_rate or each.crash_rate or each.hang_rate)
            or each.fault_duration is not None,
            poison_rate=each.poison_rate,
            poison_cause=Cause.named(each.poison_effect),
            crash_rate=each.crash_rate,
            hang_rate=each.hang_rate,
            blocking_rate=each.blocking_rate,
            units=each.units if isinstance(each.units, int | float) else NONE,
        )
        if each.keys:
            row.keys = key_distribution(each.keys.count, each.keys.skew)
        if unique := setup.routes[index].rules.unique:
            row.unique = tables.add("limits", unique_limit(unique))
        if stages := resolved.workflows.stages.get(index):
            for place, ((kind, per_job), stage) in enumerate(zip(stages, each.then, strict=True)):
                is_traced = bool(resolved.trace and resolved.trace.is_as_recorded(each.name, place))
                added = Stage(
                    type=kind, count=stage.count, per_job=per_job, is_parallel=stage.parallel, is_traced=is_traced
                )
                row.end_stage = tables.add("stages", added) + 1
            row.first_stage, row.joins_bursts = row.end_stage - len(stages), each.then_after == "burst"
        tables.add("types", row)


def _add_dependencies(state: CellState, tables: TableBuilder, setup: ResolvedCell) -> list[Dependency]:
    if breaker := setup.policy.breaker:
        state.breaker = Breaker(
            window=breaker.window,
            failures_to_open=max(math.ceil(breaker.threshold * breaker.window - 1e-9), 1),
            cooldown_us=microseconds(breaker.cooldown),
            probes=breaker.probes,
        )
    rows = [
        Dependency(
            capacity=each.capacity or UNLIMITED,
            slows=each.overload == "slow",
            fail_after_us=microseconds(each.fail_after),
            is_pooled=each.overload == "wait",
            wait_us=or_never(each.wait),
            rate=tables.add("limits", rate_limit(each.rate, each.bucket_size, each.window)) if each.rate else NONE,
            first_result=tables.reserve("call_results", state.breaker.window),
        )
        for each in setup.resolved.scenario.dependencies
    ]
    for row in rows:
        tables.add("dependencies", row)
    return rows
