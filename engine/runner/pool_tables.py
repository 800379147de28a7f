"""A cell's pools and workers at time 0."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from engine.kernel.codes import NONE, UNLIMITED, Feature
from engine.kernel.state import CellState
from engine.kernel.state.broker import Queue
from engine.kernel.state.workers import Consumer, Dispatch, Pool
from engine.kernel.structures.flat_bitset import words_for
from engine.kernel.workers import polling, requests
from engine.planning.resolved_cell import ResolvedCell, slot_restart
from engine.runner.limit_tables import LimitTables
from engine.runner.salts import salt
from engine.runner.table_builder import TableBuilder
from engine.spec.autoscale import Platform
from engine.spec.delivery import AdaptiveLease
from engine.spec.policy import QueueRules
from engine.spec.values import microseconds

_MAX_BUFFER_CHAINS = 1 << 20


@dataclass
class _Mode:
    """Those of a list of queues that are fetched in one way."""

    queues: list[int]
    prefetch: int
    poll_us: int
    queue_bits: int
    consumers: int = 0  # A bit for each.


class _QueueList:
    """A pool's `queues`. Pools that list the same ones share it, so a thousand of them cost no more than one."""

    def __init__(self, tables: TableBuilder, setup: ResolvedCell, rows: list[Queue], served: list[int]) -> None:
        self.first_served, self.first_rank = tables.add_all("served_queues", served), NONE
        if served != sorted(served):
            ranks = np.zeros(max(served) + 1, int)
            ranks[served] = range(len(served))
            self.first_rank = tables.add_all("queue_ranks", ranks)
        self.max_weight = max((rows[queue].weight for queue in served), default=1)
        self.max_batch = max((rows[queue].batch.size for queue in served), default=0)
        self.pace_us = max((rows[queue].pace_us for queue in served), default=0)
        of_mode = defaultdict(list)
        for queue in served:
            of_mode[rows[queue].fetch_mode].append(queue)
        self.modes: dict[int, _Mode] = {}
        for mode, queues in of_mode.items():
            delivery, bits = setup.rules[queues[0]].delivery, tables.flat_bitset(len(rows), sum(1 << n for n in queues))
            self.modes[mode] = _Mode(queues, delivery.prefetch, microseconds(delivery.poll), bits)
        offsets = {mode: offset for offset, mode in enumerate(self.modes)}
        self.first_offset = tables.add_all(
            "consumer_offsets", [offsets.get(n, NONE) for n in range(max(offsets, default=0) + 1)]
        )
        self.queue_bits = tables.flat_bitset(len(rows), sum(1 << n for n in served))


def add_pools(
    state: CellState, tables: TableBuilder, setup: ResolvedCell, queues: list[Queue], limits: LimitTables
) -> int:
    """Gives the most slots that there can be."""
    resized, fetch_modes, platform = setup.resized_pools, dict[object, int](), setup.policy.platform
    for row, rules in zip(queues, setup.rules, strict=True):
        row.batch.is_due_on_worker = row.index in limits.on_worker
        own = row.index in limits.on_worker, limits.on_fetch.get(row.index), row.index in limits.owners
        way = rules.delivery.prefetch, microseconds(rules.delivery.poll), *own
        row.fetch_mode = fetch_modes.setdefault(way, len(fetch_modes))
    lists: dict[tuple[int, ...], _QueueList] = {}
    slots = max_taken = 0
    for index, (spec, most, served) in enumerate(
        zip(setup.pools, setup.most_workers, setup.queues_of_pool, strict=True)
    ):
        if (listed := lists.get(key := tuple(served))) is None:
            listed = lists[key] = _QueueList(tables, setup, queues, served)
        # Workers that are still leaving need rows beside those of their successors.
        rows = most * 2 if index in resized or index in setup.scalers else most
        pool = Pool(
            salt=salt("pool", spec.name),
            concurrency=spec.concurrency,
            overhead_us=microseconds(spec.overhead),
            restart_us=microseconds(spec.restart),
            bad_workers=spec.bad_workers,
            recycle_after=spec.recycle_after or 0,
            recycles_slots=spec.recycle_after is not None and platform.recycles == "slot",
            slot_restart_us=microseconds(slot_restart(spec)),
            timeout_restart_us=microseconds(platform.timeout_restart),
            pace_us=listed.pace_us,
            price=(spec.price or 0) * (index not in setup.billed_by_use),
            use_price=(spec.price or 0) / spec.concurrency * (index in setup.billed_by_use),
            speed=spec.speed,
            stretch=1 / spec.speed,
            first_worker=tables.reserve("workers", rows),
            worker_rows=rows,
            vacant=tables.bitset(rows),
            initial_workers=spec.workers,
            first_consumer=tables.lengths["consumers"],
            end_consumer=tables.lengths["consumers"] + len(listed.modes),
            first_offset=listed.first_offset,
            queue_bits=listed.queue_bits,
            first_served=listed.first_served,
            served_count=len(served),
            first_rank=listed.first_rank,
            max_weight=listed.max_weight,
        )
        tables.add("pools", pool)
        for number, mode in listed.modes.items():
            consumer = _add_consumer(tables, index, pool, number, mode, limits, platform)
            mode.consumers |= 1 << consumer
            for queue in mode.queues if mode.queues[0] in limits.owners else ():
                owner = limits.owners[queue]
                owner.pool, owner.consumer, owner.next_owner = index, consumer, pool.first_owner
                pool.first_owner, pool.session_us = (
                    queues[queue].owner,
                    max(pool.session_us, _lease_us(setup.rules[queue])),
                )
        slots += rows * spec.concurrency
        max_taken += (
            rows * spec.concurrency * (listed.max_batch + sum(mode.prefetch + 1 for mode in listed.modes.values()))
        )
    state.usage.max_taken = UNLIMITED if state.features & Feature.COUNTDOWNS else min(max_taken, UNLIMITED)
    _add_dispatch(state, tables, queues, [mode for listed in lists.values() for mode in listed.modes.values()])
    _add_platform(state, tables, setup)
    tables.reserve("group_members", state.run.worker_count if limits.owners else 0)
    state.stats.bills_use = bool(setup.billed_by_use)
    state.stats.has_prices = any(pool.price is not None for pool in setup.pools)
    return slots


def _add_platform(state: CellState, tables: TableBuilder, setup: ResolvedCell) -> None:
    platform = setup.policy.platform
    state.run.next_stage_goes_first = platform.next_stage_at == "front"
    if tables.lengths["requests"]:
        state.features |= Feature.REQUESTS
        state.dispatch.request_tick_us = math.ceil(microseconds(platform.wait_timeout or 0) / requests.LINES)
        tables.reserve("request_ring", tables.lengths["requests"])
        tables.reserve("request_counts", tables.lengths["prefetch_counts"])
    tables.reserve("poller_ring", tables.lengths["pollers"] * platform.poll_backoff)
    state.sweeping.awaits_traffic = bool(state.features & Feature.SWEEPERS) and setup.resolved.samples_endless_traffic
    if platform.swept_by == "workers_in_two_passes":
        intervals = (rules.delivery.sweep or 0 for rules in setup.distinct_rules if rules.delivery.is_swept)
        state.sweeping.pass_us = microseconds(min(intervals, default=0))


def _lease_us(rules: QueueRules) -> int:
    lease = rules.delivery.lease
    return microseconds(lease.max if isinstance(lease, AdaptiveLease) else lease or 0)


def _add_consumer(
    tables: TableBuilder,
    pool_index: int,
    pool: Pool,
    fetch_mode: int,
    mode: _Mode,
    limits: LimitTables,
    platform: Platform,
) -> int:
    workers = pool.worker_rows
    consumer = Consumer(
        pool=pool_index,
        fetch_mode=fetch_mode,
        prefetch=mode.prefetch * pool.concurrency,
        first_count=tables.reserve("prefetch_counts", workers),
        has_partitions=mode.queues[0] in limits.owners,
        holds_limited=mode.queues[0] in limits.on_worker,
        limit=limits.on_fetch.get(mode.queues[0], NONE),
        queue_bits=mode.queue_bits,
        with_room=tables.bitset(workers),
        poll_us=mode.poll_us,
    )
    if mode.poll_us:
        consumer.arc_shift = (mode.poll_us // max(workers, 1)).bit_length()
        arcs = (mode.poll_us >> consumer.arc_shift) + 1
        consumer.filled_arcs = tables.bitset(arcs)
        # The pollers after the last are no worker's; their branches are the roots.
        consumer.first_poller = tables.reserve("pollers", workers + arcs // 2 + 1)
        consumer.first_root = 2 * (consumer.first_poller + workers)
        if platform.poll_backoff:
            consumer.first_level = tables.reserve("poll_levels", polling.HALVINGS + 1)
    elif platform.worker_choice != "round_robin" and workers > 1 and not consumer.has_partitions:
        is_only = pool.end_consumer - pool.first_consumer == 1
        by_slot = platform.worker_choice == "longest_waiting_slot" and not mode.prefetch and is_only
        consumer.requests_each = pool.concurrency if by_slot else 1
        consumer.first_request = tables.reserve("requests", workers * consumer.requests_each)
        consumer.first_line = tables.reserve("request_lines", requests.LINES)
    consumer.index = tables.add("consumers", consumer)
    return consumer.index


def _add_dispatch(state: CellState, tables: TableBuilder, queues: list[Queue], modes: list[_Mode]) -> None:
    run = state.run
    run.pool_count, run.consumer_count = tables.lengths["pools"], tables.lengths["consumers"]
    run.worker_count = tables.reserve("workers", 1)
    tables.reserve("members", run.worker_count)
    tables.reserve("branches", 2 * tables.lengths["pollers"])
    served_by = [0] * len(queues)
    for mode in modes:
        for queue in mode.queues:
            served_by[queue] |= mode.consumers
    sets = {consumers: tables.flat_bitset(run.consumer_count, consumers) for consumers in set(served_by)}
    for row, consumers in zip(queues, served_by, strict=True):
        row.pool_bits = sets[consumers]
    pairs = run.worker_count * (run.subqueue_count | 1) if state.features & Feature.PREFETCH else 0
    chains = min(1 << pairs.bit_length(), _MAX_BUFFER_CHAINS)
    tables.reserve("buffer_index", chains)
    state.dispatch = Dispatch(
        queue_words=words_for(len(queues)),
        consumer_words=words_for(run.consumer_count),
        fetchable_bits=tables.flat_bitset(len(queues)),
        candidate_bits=tables.flat_bitset(len(queues)),
        available_bits=tables.flat_bitset(run.consumer_count),
        pending_bits=tables.flat_bitset(run.consumer_count),
        dirty=tables.bitset(run.worker_count),
        woken=tables.bitset(run.subqueue_count),
        index_mask=chains - 1,
    )
