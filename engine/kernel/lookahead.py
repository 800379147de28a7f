"""Asks the processor early for the rows that the next event will need. It changes no result.

With thousands of jobs in flight, a row has left the cache by the time it is used again. An event names a
delivery, which names a job and a worker, and so on. That chain is followed one link at a time, with other work between.
"""

from engine.kernel.codes import NEVER, NONE, Event, Feature
from engine.kernel.events import KIND_SHIFT, MAX_SUBJECT
from engine.kernel.jit import compiled, inlined, preload, uses
from engine.kernel.state import State
from engine.kernel.structures import tournament

_MANY_EVENTS, _VERY_MANY_EVENTS, _MANY_JOBS = 1024, 4096, 8192


@inlined
def is_worthwhile(s: State) -> bool:
    return s.usage.events > _MANY_EVENTS


@inlined
def has_many_jobs(s: State) -> bool:
    return uses(s, ~Feature.PLAIN) and s.usage.jobs.made > _MANY_JOBS


@inlined
def load_job(s: State, job: int) -> None:
    preload(s.jobs, job)
    if uses(s, Feature.REDELIVERY):
        preload(s.delivery_counts, job)
    if uses(s, Feature.COUNTDOWNS):
        preload(s.countdowns, job)
    if uses(s, Feature.JOB_METERS):
        preload(s.job_meters, job)
    if uses(s, Feature.WORKFLOWS):
        preload(s.lineages, job)


@inlined
def _is_about_delivery(kind: int) -> bool:
    return (kind == Event.ATTEMPT_END) | (kind == Event.LEASE_END) | (kind == Event.COUNTDOWN_END)


@inlined
def _next_tag(s: State) -> int:
    return s.event_tags[s.event_tree[1].entry]


@inlined
def _first_prefetched(s: State, worker: int) -> int:
    if not uses(s, Feature.PREFETCH) or s.workers[worker].buffers == NONE:
        return NONE
    return s.buffers[s.workers[worker].buffers].first


@inlined
def _preload_delivery(s: State, index: int) -> None:
    preload(s.deliveries, index)
    preload(s.worker_ring, index)
    preload(s.batch_ring, index)


@inlined
def _delivery_at(s: State, row: int) -> int:
    match = s.event_tree[row]
    tag = s.event_tags[match.entry]
    return tag & MAX_SUBJECT if match.time_us < NEVER and _is_about_delivery(tag >> KIND_SHIFT) else NONE


@compiled
def _follow_risen(s: State, entry: int) -> None:
    """Other events have risen along the path of the one that was taken. One at depth d comes in about 2**d events.

    So the deeper it is, the earlier the link of its chain that is asked for.
    """
    tree, entries = s.event_tree, s.usage.event_entries
    row = tournament.ancestor(entries + entry, 11)
    preload(s.event_tags, tree[row].entry)
    _preload_delivery(s, s.event_tags[tree[row >> 3].entry] & MAX_SUBJECT)
    near = _delivery_at(s, row >> 6)
    if near != NONE:
        load_job(s, s.deliveries[near].job)
        preload(s.workers, s.deliveries[near].worker)
    for height in range(4):
        preload(tree, entries + tree[row >> 7].entry >> height)
    nearest = _delivery_at(s, row >> 9)
    if uses(s, Feature.PREFETCH) and nearest != NONE:
        preload(s.buffers, s.workers[s.deliveries[nearest].worker].buffers)


@inlined
def before_event(s: State, entry: int, kind: int, subject: int) -> None:
    """Call when an event has been taken off that entry of the tree, and is about to be handled."""
    if s.usage.events > _VERY_MANY_EVENTS:
        _follow_risen(s, entry)
    following = _next_tag(s)
    if following >> KIND_SHIFT == Event.DUE:
        load_job(s, following & MAX_SUBJECT)
    elif following >> KIND_SHIFT == Event.WAKE_METER:
        blocked = s.meters[following & MAX_SUBJECT].first_blocked
        if blocked != NONE:
            load_job(s, s.deliveries[s.buffers[blocked].first].job)
    else:
        _preload_delivery(s, following & MAX_SUBJECT)
    if kind == Event.ATTEMPT_END:
        first = _first_prefetched(s, s.deliveries[subject].worker)
        if first != NONE:
            load_job(s, s.deliveries[first].job)
            preload(s.deliveries, s.batch_ring[first].after)


@inlined
def on_still_blocked(s: State, buffer: int) -> None:
    """The buffer heads a list that waits for a limit."""
    preload(s.deliveries, s.buffers[buffer].first)
    preload(s.batch_ring, s.buffers[buffer].first)
    preload(s.buffers, s.buffer_ring[buffer].after)
    preload(s.buffer_ring, s.buffer_ring[buffer].after)


@inlined
def after_event(s: State) -> None:
    following = _next_tag(s)
    if _is_about_delivery(following >> KIND_SHIFT):
        delivery = s.deliveries[following & MAX_SUBJECT]
        load_job(s, delivery.job)
        first = _first_prefetched(s, delivery.worker)
        if first != NONE:
            preload(s.deliveries, first)
            preload(s.batch_ring, first)
