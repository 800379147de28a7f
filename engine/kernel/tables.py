"""The layout of all the kernel's state. Times are microseconds; a link is a row number, or NONE."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, NONE

# A field's type and the value that it starts with.
Field = tuple[str, float]
INT: Field = ("i8", 0)
REAL: Field = ("f8", 0)
SMALL: Field = ("i4", 0)
SHORT: Field = ("i2", 0)
BYTE: Field = ("i1", 0)
LINK: Field = ("i4", NONE)
UNSET: Field = ("i8", NONE)
LATER: Field = ("i8", NEVER)


@dataclass(frozen=True)
class Layout:
    dtype: np.dtype[Any]
    blank: dict[str, float]

    def rows(self, rows: list[dict[str, Any]]) -> NDArray[Any]:
        return np.array([tuple((self.blank | row).values()) for row in rows], self.dtype)

    @cached_property
    def blank_row(self) -> bytes:
        return np.array(tuple(self.blank.values()) if self.dtype.names else self.blank[""], self.dtype).tobytes()

    def packed(self, rows: list[dict[str, Any]] | None, blank_rows: int) -> bytes:
        return self.rows(rows).tobytes() if rows else self.blank_row * blank_rows

    def empty(self, count: int) -> NDArray[Any]:
        """For tables whose rows the kernel sets up as it comes to use them. Untouched rows take no memory."""
        return np.empty(count, self.dtype)


def _row(**fields: Field) -> Layout:
    dtype = np.dtype([(name, code) for name, (code, _) in fields.items()], align=True)
    return Layout(dtype, {name: blank for name, (_, blank) in fields.items()})


def _each(field: Field, names: str) -> dict[str, Field]:
    return dict.fromkeys(names.split(), field)


def _column(field: Field) -> Layout:
    return Layout(np.dtype(field[0]), {"": field[1]})


_INTS, _LINKS, _REALS = _column(INT), _column(LINK), _column(REAL)
_RING = _row(before=LINK, after=LINK)
_TIMED = _row(time_us=INT, tag=INT)
_TOTALS = _each(REAL, "backlog_area ready_area busy_area worker_area slot_area")

# What a replication's jobs are made from, and the jobs. Cells share these and do not change them.
WORKLOAD_TABLES = {
    "workload": _row(
        **_each(INT, "key source_count type_count count capacity heap_size quota until_us stop_us digest"),
        **_each(INT, "warmup_us first_measured last_arrival_us shortest_us longest_us"),
        **_each(INT, "duration_us cut_short last_steady_us"),
    ),
    "arrivals": _row(at_us=INT, duration_us=INT, index=SMALL, type=SHORT, source=SHORT),
    "sources": _row(
        **_each(
            INT,
            "kind type salt key index bursts first_gap burst at_us count stretch first_stretch first_part part_count",
        ),
        **_each(REAL, "position part_us"),
        **_each(INT, "max_attempts of_incident"),
        duration_us=UNSET,
    ),
    "source_heap": _TIMED,
    # In a stretch, a source's position maps to profile time as origin + position × gap.
    "stretches": _row(start_us=INT, end_us=INT, origin_us=REAL, gap_us=REAL, kept=REAL),
    "profile_sums": _REALS,
    # A duration of NONE is drawn from the job type's.
    "trace": _row(at_us=INT, duration_us=INT, type=SMALL, failures=SMALL),
    "trace_order": _LINKS,
    # Two for each job type: its duration, then its fault's.
    "dists": _row(kind=INT, scale_us=REAL, spread=REAL, mass=REAL, first_value=INT, value_count=INT),
    "empirical": _INTS,
    "measured_of_type": _INTS,
}

# What a cell sets up. Each run starts from a fresh copy.
CELL_TABLES = {
    "run": _row(
        **_each(INT, "now_us next_arrival_us arrived outcomes done retries crashes batches batched"),
        **_each(
            INT, "ready busy workers slots backlog_max stalls draining deliveries restless picking_from beats_sent_us"
        ),
        **_each(INT, "queue_count group_count pool_count link_count tap_count worker_count incident_count edge_count"),
        **_each(INT, "wanting_bits restless_bits stuck_bits overfull_bits"),
        **_each(INT, "events pause_at pause_us stickings markings"),
        **_each(INT, "heap_size heap_room copies_made copies_live copies_held copy_room most_taken shelves_made"),
        **_each(INT, "log_size log_room"),
        free_copy=UNSET,
        free_shelf=UNSET,
        last_activity_us=UNSET,
        **_TOTALS,
        **_each(INT, "ended_us staffed_at_us mark_us edge checkpoint warm"),
        quiet_us=UNSET,
        **_each(INT, "first_incident_us disturbed_until_us calm_ready least_ready part_start_us"),
        recovery_us=UNSET,
        aftershock_us=UNSET,
        # Slots that will never be free by themselves, when the last was taken, and when the work last stood still.
        **_each(INT, "hung hung_at_us pile_end_us"),
        stalled_us=UNSET,
        empty_polls=REAL,
    ),
    "types": _row(
        **_each(INT, "queue group lane delay_us deadline_us lasting_faults poison_cause timeouts duplicates"),
        **_each(REAL, "fail_rate poison_rate crash_rate hang_rate wasted_us"),
        dependency=UNSET,
        **_each(INT, "done_in_window retries dead dropped on_time next_value"),
    ),
    "queues": _row(
        **_each(INT, "order first_group end_group lane_count turn sjf_floor sjf_shift first_link ready timeout_us"),
        **_each(INT, "max_attempts curve base_us cap_us offset_us first_delay delay_count decorrelated add_us"),
        **_each(INT, "add_per_retry_us round_us tick_us waits_in budget_earned budget_burst budget"),
        **_each(REAL, "factor power shift low high"),
        **_each(INT, "lease_us lease_min_us lease_max_us heartbeat_us acks_early max_redeliveries"),
        **_each(INT, "on_error on_timeout on_crash on_expiry eject_after eject_us first_recent recent_count"),
        lease_factor=REAL,
        **_each(INT, "batch_size batched flush batch_wait_us fails_together"),
        **_each(INT, "max_queue ttl_us max_running running throttle_fails bucket"),
        **_each(INT, "index parked manner marked dies_at_deploy"),
        **_each(INT, "entered least_ready ready_before calm_parts calm_entered busy_parts busy_served busy_in_a_row"),
        newest_fresh=UNSET,
        scout=UNSET,
        wake_us=UNSET,
    ),
    # The part of a queue that one breaker can hold back. Without a breaker, all of it.
    "groups": _row(**_each(INT, "queue first_lane lane_bits ready"), **_each(UNSET, "dependency oldest first_stuck")),
    "lanes": _row(root=LINK, last=LINK),
    "pools": _row(
        **_each(INT, "salt first_link end_link first_tap end_tap first_worker worker_rows vacant_bits initial"),
        **_each(INT, "concurrency overhead_us restart_us bad_workers members turn picks shelved running"),
        speed=REAL,
        stretch=REAL,
        incidents=UNSET,
    ),
    # A pool's interest in one queue.
    "links": _row(pool=INT, queue=INT, tap=INT, next_of_queue=UNSET, weight=REAL, weight_below=REAL),
    # One way in which a pool's workers fetch. Queues that differ in `manner`, their prefetch and poll, have their own.
    "taps": _row(
        **_each(INT, "pool manner hold_room poll_us room_bits marked"),
        **_each(INT, "first_seat sleepers first_root arcs arc_shift arc_bits"),
        wake_us=UNSET,
    ),
    "seats": _row(asleep_us=UNSET, phase_us=INT),
    "branches": _LINKS,
    "workers": _row(
        **_each(SMALL, "pool busy hung shelved streak"),
        roster=LINK,
        rack=LINK,
        **_each(BYTE, "state bad draining leaving cut ejected restless"),
        **_each(UNSET, "up_us grace_us kill_us cut_since_us heal_us readmit_us wake_us"),
    ),
    "members": _LINKS,
    "dependencies": _row(
        **_each(INT, "capacity calls fail_after_us slows bucket first_calls served"),
        **_each(REAL, "stretch served_us"),
        incidents=UNSET,
        **_each(INT, "circuit round first_result result_count failures probes_left probes_passed"),
    ),
    "breaker": _row(**_each(INT, "window failures_to_open cooldown_us probes")),
    "call_results": _column(BYTE),
    "buckets": _row(per_us=REAL, burst=REAL, tokens=REAL, filled_us=INT),
    "incidents": _row(
        **_each(INT, "kind at_us end_us count grace_us hangs salt first_worker end_worker queue"),
        pool=UNSET,
        dependency=UNSET,
        amount=REAL,
    ),
    "incident_ring": _RING,
    "scaler": _row(
        **_each(INT, "pool least most interval_us startup_us stabilize_us grace_us first_wish wish_count wish_rows"),
        target=REAL,
        tick_us=LATER,
        ticked_us=UNSET,
    ),
    "wishes": _row(workers=INT, last_us=INT),
    "delays": _INTS,
    "recent_durations": _INTS,
    "bits": _column(INT),
    "edges": _INTS,
    # The totals at warm-up's end and at the first quiet moment.
    "window": _row(**_TOTALS, retries=REAL, done=REAL, lost=REAL),
}

# Scratch space, which a thread keeps from run to run.
WORK_TABLES = {
    "jobs": _row(
        **_each(INT, "ready_us started_us ended_us"),
        **_each(LINK, "child sibling"),
        attempts=SMALL,
        **_each(BYTE, "state blame"),
    ),
    "claims": _row(used=SMALL, redeliveries=SMALL, running=SMALL, succeeded=BYTE),
    "last_waits": _INTS,
    "countdowns": _INTS,
    "age_ring": _RING,
    "older_fresh": _LINKS,
    "heap": _TIMED,
    # One delivery of a job to a worker.
    "copies": _row(
        **_each(SMALL, "job worker type queue next_free breaker_round"),
        **_each(BYTE, "state cause current acknowledged renewing charged admitted calling call_failed resumed"),
        blocked=BYTE,
        share=REAL,
        **_each(INT, "start_us end_us work_us call_end_us delivered_us lease_us expires_us armed_us rank since_us"),
    ),
    "batch_ring": _RING,  # A copy's place in its batch, or on its shelf.
    "roster_ring": _RING,
    # The jobs of one group that one worker holds.
    "shelves": _row(**_each(SMALL, "worker group first count stuck next_free"), oldest_us=INT, stuck_at=INT),
    "rack_ring": _RING,
    "stuck_ring": _RING,
    "log": _row(time_us=INT, detail=INT, job=SMALL, worker=SMALL, copy=SMALL, what=BYTE),
    "gaps": _REALS,
    "values": _INTS,
    # What a run gives.
    "figures": _REALS,
    "samples": CELL_TABLES["window"],
    "pile": _REALS,
    "attempt_counts": _INTS,
    "latency_counts": _INTS,
}

TABLES = WORKLOAD_TABLES | CELL_TABLES | WORK_TABLES
# These have one row, and `s.run` is that row.
SINGLE_ROWS = frozenset({"workload", "run", "breaker", "scaler"})
