"""A cell's rows of `s.limits`, and where each route's jobs wait for them."""

from engine.kernel.broker.fair_keys import ROUNDS_KEPT
from engine.kernel.codes import NONE, HeldUntil, LimitKind, Order, Scope
from engine.kernel.state.admission import Limit
from engine.kernel.state.broker import Queue, Route
from engine.planning.contradictions import quota
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.routes import SharedLimit
from engine.runner.sources import or_never
from engine.runner.table_builder import TableBuilder
from engine.spec.admission import Unique
from engine.spec.values import microseconds

_MAX_FIXED_METERS = 1 << 14
_ORDER_WHEN_PARKED = {Order.PRIORITY: Order.RANKED, Order.FAIR: Order.FIFO}


def rate_limit(rate: float, burst: float, window: float | None, window_start: str = "clock") -> Limit:
    if window is None:
        return Limit(kind=LimitKind.TOKEN_BUCKET, capacity=burst, per_us=rate / 1e6)
    kind = LimitKind.named(f"{window_start}_window")
    return Limit(kind=kind, capacity=quota(rate, window), per_us=rate / 1e6, period_us=microseconds(window))


def unique_limit(unique: Unique) -> Limit:
    return Limit(
        kind=LimitKind.UNIQUE,
        scope=Scope.KEY,
        period_us=or_never(unique.ttl),
        held_until=HeldUntil.named(unique.until or ("ttl" if unique.ttl else "end")),
        keeps_last=unique.keep == "last",
    )


def _stall_us(setup: ResolvedCell) -> int:
    """The other workers' heartbeats wake a worker too. These shares were measured on fleets of 2 to 10."""
    workers = sum(setup.most_workers)
    return microseconds(setup.policy.platform.rate_limit_stall * (min(0.9, 2.7 / workers) if workers > 1 else 1))


class LimitTables:
    """Fills in the limits of the routes and the queues. The cell's shared limits are the first rows, in their order."""

    def __init__(self, tables: TableBuilder, setup: ResolvedCell, queues: list[Queue], routes: list[Route]) -> None:
        self._tables, self._setup, self._queues, self._routes = tables, setup, queues, routes
        self.on_worker: set[int] = set()  # The queues whose jobs, with no prefetch, wait for a limit on their worker.
        self.on_fetch: dict[int, int] = {}  # Those that a worker does not fetch from while it is at that limit.
        self.owners: dict[int, Limit] = {}  # By queue. The pool that serves it fills in the rest.
        self._taking_turns: set[int] = set()  # The routes that share a limit under fair order.
        rates: dict[object, int] = {}
        for index, shared in enumerate(setup.limits):
            row, jobs = self._add_shared(index, shared), (shared.limits.per, *shared.routes)
            if shared.kind == "rate":
                rates[jobs] = index
            else:
                row.twin = rates.get(jobs, NONE)
        self._add_sequences()
        for index, route in enumerate(routes):
            has_both = route.parking_rate != NONE != route.parking_concurrency
            if (has_both or index in self._taking_turns) and route.queue not in self.owners:
                self._add_line(route)

    def fix_meters(self, workers: int) -> int:
        """Call once the cell has all its limits. Gives how many meters have their rows for good."""
        rows = self._tables.parts.get("limits", ())
        for row in rows:
            members = {Scope.FLEET: 1, Scope.KEY: 0, Scope.PARTITION: row.partitions}.get(row.scope, workers + 1)
            row.fixed_meters = members if members * len(rows) <= _MAX_FIXED_METERS or row.scope == Scope.FLEET else 0
        return sum(row.fixed_meters for row in rows)

    def _order_of(self, queue: int) -> int:
        return _ORDER_WHEN_PARKED.get(self._queues[queue].order, self._queues[queue].order)

    def _add_shared(self, index: int, shared: SharedLimit) -> Limit:
        setup, limits = self._setup, shared.limits
        row = Limit(kind=LimitKind.CONCURRENCY, capacity=limits.concurrency or 0)
        if shared.kind == "rate":
            row = rate_limit(limits.rate or 0, limits.burst, limits.window, limits.window_start)
            is_at_receipt = setup.policy.platform.rate_limited_at == "receipt" and limits.throttled == "wait"
            row.is_backdated = is_at_receipt and limits.per == "worker" and not limits.window
            row.sleep_us = _stall_us(setup) if row.is_backdated else 0
        queue = setup.routes[shared.routes[0]].queue
        row.scope, row.order = Scope.named(limits.per), self._order_of(queue)
        called = {setup.resolved.dependency_of_type[setup.routes[n].job_type] for n in shared.routes}
        row.has_one_dependency = len(called) == 1
        self._tables.add("limits", row)
        waiting = [n for n in shared.routes if setup.routes[n].rules.limits.throttled == "wait"]
        is_whole_queue = waiting == shared.routes == setup.routes_of_queue[queue]
        if is_whole_queue and limits.per == "fleet":
            row.queue = queue
            setattr(self._queues[queue], shared.kind, index)
        elif is_whole_queue and (limits.per, shared.kind) == ("worker", "concurrency"):
            self.on_fetch |= {} if setup.rules[queue].delivery.prefetch else {queue: index}
        elif limits.per == "fleet" and setup.rules[queue].order == "fair" and len(waiting) > 1:
            row.order = Order.FAIR_KEYS
            self._taking_turns.update(waiting)
        for number in shared.routes:
            setattr(self._routes[number], shared.kind, index)
        for route in (self._routes[number] for number in waiting):
            prefetches = setup.rules[route.queue].delivery.prefetch > 0
            if limits.per == "key":
                setattr(route, shared.kind, NONE)
            if limits.per == "key" or (limits.per == "fleet" and row.queue == NONE and not prefetches):
                setattr(route, f"parking_{shared.kind}", index)
            elif limits.per == "worker" and not prefetches:
                self.on_worker.add(route.queue)
        return row

    def _add_sequences(self) -> None:
        setup, tables, by_key = self._setup, self._tables, NONE
        for index, rules in enumerate(setup.rules):
            sequence = NONE
            if rules.partitions:
                row = Limit(kind=LimitKind.SEQUENCE, scope=Scope.PARTITION, partitions=setup.partition_count(index))
                sequence = tables.add("limits", row)
                row = Limit(kind=LimitKind.OWNER, scope=Scope.WORKER, owned_queue=index, order=self._order_of(index))
                row.capacity, row.period_us = 1, microseconds(rules.partitions.rebalance)
                self._queues[index].owner, self.owners[index] = tables.add("limits", row), row
            elif rules.in_order:
                sequence = by_key = by_key if by_key != NONE else add_sequence_by_key(tables)
            if rules.order == "fair_keys":
                self._queues[index].rounds = tables.add(
                    "limits", Limit(kind=LimitKind.ROUNDS, scope=Scope.KEY, queue=index)
                )
                self._queues[index].first_tail = tables.reserve("round_tails", ROUNDS_KEPT)
            for number in setup.routes_of_queue[index] if sequence != NONE else ():
                self._routes[number].sequence = sequence

    def _add_line(self, route: Route) -> None:
        by_key = route.parking_rate != route.rate or route.parking_concurrency != route.concurrency
        row = Limit(kind=LimitKind.LINE, scope=Scope.KEY if by_key else Scope.FLEET, order=self._order_of(route.queue))
        row.has_one_dependency = True
        route.line = self._tables.add("limits", row)


def add_sequence_by_key(tables: TableBuilder) -> int:
    return tables.add("limits", Limit(kind=LimitKind.SEQUENCE, scope=Scope.KEY))
