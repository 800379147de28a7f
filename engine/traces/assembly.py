"""From rows of jobs and attempts to a trace: its clock, its names and its history."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.spec.errors import spec_error
from engine.traces.attempts import OUTCOMES
from engine.traces.batches import Reading
from engine.traces.clock import SECOND, Times, even_out, spread, tick_of
from engine.traces.history import UNKNOWN, Attempts, History, Labels, Numerals, Outcome
from engine.traces.mapping import key_of
from engine.traces.rows import NULL, Rows, is_sorted, order_of, steps
from engine.traces.statuses import RowState
from engine.traces.tables import ROW
from engine.traces.trace import MAX_US, UNTYPED, Trace
from engine.traces.values import EARLIEST_EPOCH_US, OWN_NAMES
from engine.units import show_time

MIN_JOBS_OF_A_RECORDING = 100  # Fewer may have been written by hand.
MANY_TICKS = 20


def trace_of(reading: Reading, gaps_us: list[tuple[int, int]]) -> Trace:
    jobs, values = reading.jobs, reading.sources[0].values
    kinds, types = _types(reading)
    attempts = _attempts(reading)
    last_us = max(reading.log.last_us or NULL, int(jobs["arrival"][-1]), *_ends(attempts))
    offsets = _refine(reading, kinds, len(types), attempts)
    at_us = jobs["arrival"]
    # A column called "at" means what it does in an experiment file. Any other clock starts with the first job.
    is_kept = values.columns.by_role.get("arrival") == ["at"] and 0 <= at_us[0] < EARLIEST_EPOCH_US
    origin = 0 if is_kept else int(at_us[0])
    at_us -= origin
    if at_us[-1] > MAX_US:
        raise spec_error(("time_unit",), f"the arrivals span {show_time(at_us[-1] / 1e6)}; check their unit")
    for name in ("start", "due") if len(attempts) else ():
        for step in steps(len(attempts)) if name in attempts else ():
            times = attempts[name][step]
            # A job that was moved within its tick keeps the wait that was recorded.
            shift = -origin if offsets is None else offsets[attempts["job"][step]] - origin
            times[:] = np.where(times == NULL, UNKNOWN, (times + shift).clip(0, MAX_US))
    del offsets
    queue, retry_queue = _queues(reading, attempts)
    state, partial = jobs["state"], jobs["partial"]
    # NumPy would widen the column to compare it with a member of an enumeration.
    failed = state == RowState.FAILED.value
    pending = (state == RowState.RETRYING.value) | (state == RowState.UNDER_WAY.value)
    end_us = min(max(last_us - origin, int(at_us[-1])), MAX_US)
    history = History(
        attempts=_recorded(reading, attempts, retry_queue),
        queue=queue,
        key=_keys(jobs),
        parent=_parents(jobs),
        group=_numbered(jobs["group"]) if "group" in jobs else None,
        pending=pending if pending.any() else None,
        partial=partial if "partial" in jobs and partial.any() else None,
        has_arrivals="partial" not in jobs or 2 * int(np.count_nonzero(partial)) <= len(jobs),
        epoch_us=origin if origin >= EARLIEST_EPOCH_US else None,
        end_us=end_us,
        gaps_us=tuple(
            (max(a - origin, 0), min(b - origin, end_us)) for a, b in gaps_us if origin < b and a < origin + end_us
        ),
    )
    return Trace(at_us, jobs.own("duration"), kinds, jobs.own("failures"), failed, types, history=history)


def _ends(attempts: Rows) -> list[int]:
    return [int((attempts["start"][s] + attempts["duration"][s].clip(0)).max()) for s in steps(len(attempts))]


def _types(reading: Reading) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    names, jobs = reading.names["type"], reading.jobs
    source = next((each for each in reading.sources if each.values.has("type")), None)
    is_guess = source and not source.values.columns.format and not reading.mapping.type
    if source and (names.count > names.most or (is_guess and names.count > max(50, len(jobs) / 2))):
        count = f'"{source.values.name("type")}" has at least {names.count:,} different values'
        if reading.mapping.type:
            raise spec_error(
                ("type",), f"{count}, and the limit is {names.most:,} job types (QUEUELAB_MAX_JOB_TYPES sets it)"
            )
        reading.remarks.note("type", f"{count}, too many for job types, so all jobs are of one type.")
        source.values.filled.discard(source.values.name("type"))
        jobs.drop("type")
    kinds = jobs.own("type")
    if kinds.min() == UNKNOWN:
        kinds[kinds == UNKNOWN] = names.code_of(UNTYPED)
    (labels,) = names.labels(kinds, any_case=True)
    return labels.codes, tuple(labels.names)


def _attempts(reading: Reading) -> Rows:
    """Those that were listed one by one, and the last of each other job that has a start. `job` is now its place."""
    jobs, listed = reading.jobs, reading.attempts
    is_own = (jobs["start"] != NULL) & ~jobs["is_listed"] if "start" in jobs else np.zeros(0, np.bool_)
    if len(listed):
        place = np.full(int(max(jobs[ROW].max(), listed["job"].max())) + 1, UNKNOWN, np.int32)
        place[jobs[ROW]] = np.arange(len(jobs), dtype=np.int32)
        listed["job"] = place[listed["job"]]
        del place
        listed.take(listed["job"] != UNKNOWN)
    jobs.drop(ROW, "is_listed")
    if is_own.any():
        index = slice(None) if is_own.all() else is_own
        outcome = OUTCOMES[jobs["state"][index]]
        outcome[jobs["timed_out"][index] & (outcome == Outcome.ERROR)] = Outcome.TIMEOUT
        number = jobs["failures"][index] + ((outcome != Outcome.ERROR) & (outcome != Outcome.TIMEOUT))
        own = {
            "job": np.arange(len(jobs), dtype=np.int32)[index],
            "outcome": outcome,
            "number": number.clip(1, out=number),
        }
        for name in "duration", "start", "due", "worker":
            if name in jobs:
                own[name] = jobs[name][index]
                jobs.drop(*{name} - {"duration"})
        listed.extend(own)
    jobs.drop("start", "due", "worker", "timed_out")
    if not is_sorted(listed["job"]):
        listed.take(order_of(listed["job"]))
    return listed


def _refine(reading: Reading, kinds: NDArray[np.int32], kind_count: int, attempts: Rows) -> Times | None:
    """A coarse clock makes a burst of each tick's jobs, and times a short job at nothing or at a whole tick.

    Gives how far each job was moved.
    """
    jobs, values, note = reading.jobs, reading.sources[0].values, reading.remarks.note
    at_us, name = jobs["arrival"], key_of(values.columns.by_role.get("arrival", [""])[0])
    if name == "at" or (name in OWN_NAMES and at_us[0] < EARLIEST_EPOCH_US) or len(jobs) < MIN_JOBS_OF_A_RECORDING:
        return None
    durations = jobs["duration"]
    known, starts = (each[:: len(each) // 5000 + 1] for each in (durations, attempts["start"]))
    known, starts = known[known != UNKNOWN], starts[starts != NULL]
    short_us = np.quantile(known, 0.25, method="nearest") if len(known) else SECOND
    tick = tick_of(starts) if values.has("end") and len(starts) and len(known) else 0
    is_shared = len(attempts) and np.may_share_memory(attempts["duration"], durations)
    if tick and even_out(durations, kinds, kind_count, tick):
        if not is_shared:
            even_out(attempts.own("duration"), kinds[attempts["job"]], kind_count, tick)
        note(
            "",
            f"Starts and ends are recorded only to {show_time(tick / 1e6)}, too coarse to time the shortest jobs. "
            "Those of a type all take their mean, so their spread is lost.",
        )
    elif np.count_nonzero(known == 0) > len(known) / 4:
        note("", "Many durations are 0. If they were rounded down, the load is understated.")
    tick = tick_of(at_us)
    if tick * MANY_TICKS <= short_us or (offsets := spread(at_us, tick)) is None:
        return None
    at_us += offsets
    note(
        "",
        f"Arrivals are recorded only to {show_time(tick / 1e6)}, so each is put at random within that time, but "
        'for clear bursts. Those in a column called "at" stay as they are.',
    )
    return offsets


def _labels(reading: Reading, role: str, *columns: NDArray[np.int32]) -> list[Labels] | None:
    names = reading.names[role]
    if names.count > names.most:
        reading.remarks.note(role, f"There are over {names.most:,} {role}s, too many to tell apart, so none is kept.")
        return None
    labels = names.labels(*columns)
    return labels if labels[0].names else None


def _queues(reading: Reading, attempts: Rows) -> tuple[Labels | None, Labels | None]:
    """Each job's, and each attempt's if some retry went to another."""
    if "queue" not in reading.jobs:
        return None, None
    columns = [reading.jobs["queue"]]
    if "queue" in attempts:
        own, first = attempts["queue"], columns[0][attempts["job"]]
        np.copyto(own, first, where=own == UNKNOWN)
        columns += [own] * bool((own != first).any())
    labels = _labels(reading, "queue", *columns)
    return (labels[0], labels[1] if len(labels) > 1 else None) if labels else (None, None)


def _recorded(reading: Reading, attempts: Rows, queue: Labels | None) -> Attempts | None:
    if not len(attempts):
        return None
    workers = _labels(reading, "worker", attempts["worker"]) if "worker" in attempts else None
    start, due = attempts.get("start"), attempts.get("due")
    job, number, outcome, duration = (attempts.own(name) for name in ("job", "number", "outcome", "duration"))
    return Attempts(job, number, outcome, duration, start, due, workers[0] if workers else None, queue)


def _keys(jobs: Rows) -> Labels | None:
    if "key" not in jobs:
        return None
    codes = _numbered(jobs["key"])
    jobs.drop("key")
    return Labels(codes, Numerals(int(codes.max()) + 1)) if codes.max() > UNKNOWN else None


def _numbered(ids: NDArray[np.int64]) -> NDArray[np.int32]:
    """From 0, in order of first appearance."""
    distinct = pl.concat([pl.Series(ids[step]).unique(maintain_order=True) for step in steps(len(ids))]).unique(
        maintain_order=True
    )
    return _places(ids, distinct.filter(distinct != NULL).to_numpy())


def _places(wanted: NDArray[np.int64], among: NDArray[np.int64]) -> NDArray[np.int32]:
    """Where each id first stands, or UNKNOWN."""
    places = np.full(len(wanted), UNKNOWN, np.int32)
    order = np.argsort(among, kind="stable").astype(np.int32)
    ordered = among[order]
    for step in steps(len(wanted) if len(among) else 0):
        given = np.flatnonzero(wanted[step] != NULL)
        found = np.searchsorted(ordered, wanted[step][given]).clip(max=len(among) - 1)
        places[step][given] = np.where(ordered[found] == wanted[step][given], order[found], UNKNOWN)
    return places


def _parents(jobs: Rows) -> NDArray[np.int32] | None:
    if "parent" not in jobs:
        return None
    parents = _places(jobs["parent"], jobs["id"])
    jobs.drop("parent", "id")
    parents[parents == np.arange(len(parents), dtype=np.int32)] = UNKNOWN
    return parents if parents.max() > UNKNOWN else None
