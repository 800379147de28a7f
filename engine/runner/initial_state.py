"""A cell's tables as they are at time 0, packed into one block so that each run starts with a single copy."""

import math
from collections import defaultdict
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from engine.kernel.broker.leases import RECENT_ATTEMPTS
from engine.kernel.codes import NONE, UNLIMITED, Cause, Feature, Kind
from engine.kernel.structures.bitset import words_for
from engine.kernel.tables import CELL_TABLES
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.features import features
from engine.runner.queue_rows import code, queue_fields
from engine.runner.sources import Fields, incident_salts, or_never, salt
from engine.spec.incidents import Receive, Resize, end_of
from engine.spec.policy import AdaptiveLease
from engine.spec.values import microseconds

# Enough bands of duration that a huge backlog leaves few jobs in each, and few enough to stay in the cache.
MAX_SJF_LANES = 1 << 16
JOBS_PER_SJF_LANE = 16
NO_EDGES = np.empty(0, np.int64)


class InitialState:
    """`block` holds every table of CELL_TABLES, each from its entry in `offsets`."""

    def __init__(self, setup: ResolvedCell, jobs: float, edges: NDArray[np.int64] = NO_EDGES) -> None:
        self._setup = setup
        self._rows: dict[str, list[Fields]] = defaultdict(list)
        self._blank: dict[str, int] = defaultdict(int, window=2)
        self._delays: list[int] = []
        self.uses = features(setup)
        self.slots = self.most_taken = 0
        self._add_dependencies()
        self._add_queues(jobs)
        self._add_pools()
        self._add_incidents()
        self._add_run(len(edges))
        self.worker_rows = self._blank["workers"]
        # The most events that one step can schedule, other than those of copies.
        self.events_per_step = 4 * self.worker_rows + 2 * sum(map(len, self._rows.values())) + 16
        given = {"edges": edges.tobytes(), "delays": np.array(self._delays, np.int64).tobytes()}
        parts = [
            given[name] if name in given else layout.packed(self._rows.get(name), self._blank.get(name, 0))
            for name, layout in CELL_TABLES.items()
        ]
        self.sizes = [len(part) for part in parts]
        padded = [part + bytes(-len(part) % 8) for part in parts]
        self.offsets = np.array([0, *accumulate(map(len, padded[:-1]))])
        self.block = np.frombuffer(b"".join(padded), np.uint8)
        self._rows.clear()  # They take many times the block's memory.

    def _reserve(self, table: str, count: int) -> int:
        self._blank[table] += count
        return self._blank[table] - count

    def _bitset(self, size: int) -> int:
        return self._reserve("bits", words_for(size))

    def _bucket(self, rate: float | None, burst: float) -> int:
        if rate is None:
            return NONE
        self._rows["buckets"].append({"per_us": rate / 1e6, "burst": burst, "tokens": burst})
        return len(self._rows["buckets"]) - 1

    def _add_dependencies(self) -> None:
        breaker = self._setup.policy.breaker
        for dependency in self._setup.resolved.scenario.dependencies:
            self._rows["dependencies"].append(
                {
                    "capacity": dependency.capacity or UNLIMITED,
                    "fail_after_us": microseconds(dependency.fail_after),
                    "slows": dependency.overload == "slow",
                    "bucket": self._bucket(dependency.rate, max(dependency.rate or 0, 1)),
                    "stretch": 1,
                    "first_result": self._reserve("call_results", breaker.window if breaker else 0),
                }
            )
        self._rows["breaker"].append(
            {
                "window": breaker.window,
                "failures_to_open": max(math.ceil(breaker.threshold * breaker.window - 1e-9), 1),
                "cooldown_us": microseconds(breaker.cooldown),
                "probes": breaker.probes,
            }
            if breaker
            else {}
        )

    def _add_queues(self, jobs: float) -> None:
        setup, groups = self._setup, self._rows["groups"]
        called = [NONE if each is None else each for each in setup.resolved.dependency_of_type]
        self._rows["types"] = [self._type_fields(index, dependency) for index, dependency in enumerate(called)]
        held_by = called if setup.breaker_holds else [NONE] * len(called)
        group_count = len(set(zip(setup.queue_of_type, held_by, strict=True)))
        manners: dict[tuple[int, int], int] = {}
        for queue, (rules, members) in enumerate(zip(setup.rules, setup.types_of_queue, strict=True)):
            ranks = {
                member: {"fair": member, "priority": setup.resolved.job_types[member].priority}.get(rules.order, 0)
                for member in members
            }
            lane_of_rank = {rank: lane for lane, rank in enumerate(sorted(set(ranks.values())))}
            lanes = len(lane_of_rank)
            if rules.order == "sjf":
                lanes = max(int(min(jobs / JOBS_PER_SJF_LANE, MAX_SJF_LANES) / group_count), 63)
            first_group, group_of = len(groups), dict.fromkeys((held_by[member] for member in members), 0)
            for dependency in group_of:
                group_of[dependency] = len(groups)
                first = {"first_lane": self._reserve("lanes", lanes), "lane_bits": self._bitset(lanes)}
                groups.append({"queue": queue, "dependency": dependency} | first)
            for member in members:
                place = {"queue": queue, "group": group_of[held_by[member]], "lane": lane_of_rank[ranks[member]]}
                self._rows["types"][member] |= place
            adapts = isinstance(rules.delivery.lease, AdaptiveLease)
            manner = manners.setdefault((rules.delivery.prefetch, microseconds(rules.delivery.poll)), len(manners))
            self._rows["queues"].append(
                queue_fields(rules, len(self._delays))
                | {"first_group": first_group, "end_group": len(groups), "lane_count": lanes, "first_link": NONE}
                | {"index": queue, "manner": manner, "bucket": self._bucket(rules.limits.rate, rules.limits.burst)}
                | {"first_recent": self._reserve("recent_durations", RECENT_ATTEMPTS * adapts)}
            )
            self._delays += map(microseconds, rules.retry.delays)

    def _type_fields(self, index: int, dependency: int) -> Fields:
        job_type = self._setup.resolved.job_types[index]
        return {
            "delay_us": microseconds(job_type.delay),
            "deadline_us": NONE if job_type.deadline is None else microseconds(job_type.deadline),
            "fail_rate": job_type.fail_rate,
            "lasting_faults": job_type.fault_duration is not None,
            "poison_rate": job_type.poison_rate,
            "poison_cause": code(Cause, job_type.poison_effect),
            "crash_rate": job_type.crash_rate,
            "hang_rate": job_type.hang_rate,
            "dependency": dependency,
        }

    def _add_pools(self) -> None:
        setup, links, taps = self._setup, self._rows["links"], self._rows["taps"]
        incidents = setup.resolved.scenario.incidents
        resized = {pool for index, pool in setup.pool_of_incident.items() if isinstance(incidents[index], Resize)}
        for index, (pool, most) in enumerate(zip(setup.pools, setup.most_workers(), strict=True)):
            # Workers that are still leaving need rows beside those of their successors.
            rows = most * 2 if index in resized or index == setup.scaled_pool else most
            first_link, first_tap = len(links), len(taps)
            tap_of: dict[int, int] = {}
            weight_below, most_per_slot = 0.0, 0
            for queue in setup.queues_of_pool[index]:
                delivery, queue_row = setup.rules[queue].delivery, self._rows["queues"][queue]
                if (manner := queue_row["manner"]) not in tap_of:
                    hold_room, poll_us = delivery.prefetch * pool.concurrency, microseconds(delivery.poll)
                    tap_of[manner] = len(taps)
                    tap = {"pool": index, "manner": manner, "hold_room": hold_room, "room_bits": self._bitset(rows)}
                    taps.append(tap | (self._polling_fields(poll_us, rows) if poll_us else {}))
                weight = setup.policy.weights.get(setup.queue_names[queue], 1)
                links.append(
                    {"pool": index, "queue": queue, "tap": tap_of[manner], "next_of_queue": queue_row["first_link"]}
                    | {"weight": weight, "weight_below": weight_below}
                )
                queue_row["first_link"] = len(links) - 1
                weight_below += weight
                most_per_slot = max(most_per_slot, queue_row["batch_size"], delivery.prefetch)
            self.slots += rows * pool.concurrency
            self.most_taken += (1 + len(tap_of)) * most_per_slot * rows * pool.concurrency
            self._rows["pools"].append(
                {"first_link": first_link, "end_link": len(links), "first_tap": first_tap, "end_tap": len(taps)}
                | {"first_worker": self._reserve("workers", rows), "worker_rows": rows, "initial": pool.workers}
                | {"vacant_bits": self._bitset(rows), "salt": salt("pool", pool.name), "concurrency": pool.concurrency}
                | {"overhead_us": microseconds(pool.overhead), "restart_us": microseconds(pool.restart)}
                | {"bad_workers": pool.bad_workers, "speed": pool.speed, "stretch": 1 / pool.speed}
            )
        self._blank["members"] = self._blank["workers"]
        self._blank["branches"] = 2 * self._blank["seats"]
        self.most_taken = UNLIMITED if self.uses & Feature.COUNTDOWNS else min(self.most_taken, UNLIMITED)

    def _polling_fields(self, poll_us: int, workers: int) -> Fields:
        shift = (poll_us // max(workers, 1)).bit_length()
        arcs = (poll_us >> shift) + 1
        # The seats after the last are no worker's; their branches are the roots.
        seat = self._reserve("seats", workers + arcs // 2 + 1)
        roots = {"first_root": 2 * (seat + workers), "arcs": arcs, "arc_shift": shift, "arc_bits": self._bitset(arcs)}
        return {"poll_us": poll_us, "first_seat": seat} | roots

    def _add_incidents(self) -> None:
        setup, resolved = self._setup, self._setup.resolved
        received = (each.count for each in resolved.scenario.incidents if isinstance(each, Receive))
        self.most_taken = min(self.most_taken + max(received, default=0), UNLIMITED)
        self._blank["incident_ring"] = len(resolved.scenario.incidents)
        for index, (incident, salted) in enumerate(
            zip(resolved.scenario.incidents, incident_salts(resolved), strict=True)
        ):
            keys = vars(incident)
            count = keys.get("count", keys.get("workers", keys.get("job")))
            only = keys.get("worker")
            self._rows["incidents"].append(
                {
                    "kind": code(Kind, incident.kind),
                    "at_us": microseconds(incident.at),
                    "end_us": microseconds(end_of(incident)),
                    "pool": setup.pool_of_incident.get(index, NONE),
                    "dependency": resolved.dependency_of_incident.get(index, NONE),
                    "count": UNLIMITED if count is None else count,
                    "amount": keys.get("share", keys.get("factor", 0)),
                    "grace_us": or_never(keys.get("grace")),
                    "hangs": keys.get("effect") == "hang",
                    "salt": salted,
                    "first_worker": only or 0,
                    "end_worker": UNLIMITED if only is None else only + 1,
                    "queue": setup.queue_of_incident.get(index, NONE),
                }
            )

    def _add_run(self, edge_count: int) -> None:
        counted = ("queue", "group", "pool", "link", "tap", "incident")
        counts = {f"{name}_count": len(self._rows[f"{name}s"]) for name in counted}
        counts["worker_count"] = self._reserve("workers", 1)  # The last row is for outside consumers.
        sets = {"wanting": "link", "restless": "worker", "stuck": "group", "overfull": "queue"}
        bits = {f"{name}_bits": self._bitset(counts[f"{member}_count"]) for name, member in sets.items()}
        self._rows["run"].append(counts | bits | {"edge_count": edge_count, "most_taken": self.most_taken})
        if scale := self._setup.policy.autoscale:
            self._blank["wishes"] = scale.max - scale.min + 2
            self._rows["scaler"].append(
                {"pool": self._setup.scaled_pool, "least": scale.min, "most": scale.max, "target": scale.target}
                | {f"{key}_us": or_never(getattr(scale, key)) for key in ("interval", "startup", "stabilize", "grace")}
                | {"wish_rows": self._blank["wishes"]}
            )
