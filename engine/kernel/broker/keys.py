"""Jobs' keys, and the sequences in which the jobs of one key or partition wait for those before them."""

from engine.kernel import traced
from engine.kernel.broker import meters, parking
from engine.kernel.broker.routes import route_of
from engine.kernel.codes import NONE, Feature, JobState, Logged, Purpose, Scope
from engine.kernel.event_log import log_job
from engine.kernel.jit import compiled, inlined, preload, uses
from engine.kernel.key_draws import draw_key, draw_keys_ahead
from engine.kernel.rng import draw, mixed
from engine.kernel.state import State
from engine.kernel.state.broker import Job
from engine.kernel.structures import ring


@compiled
def _preload_meters(s: State) -> None:
    """Of the arrivals whose keys have just been drawn. Their chains are asked for first, and then the chains' rows."""
    for step in range(2):
        for place in range(s.run.end_key):
            kind, key = s.arrivals[s.run.next_arrival - 1 + place].type, s.drawn_keys[place]
            route = s.routes[kind]
            meters.preload_meter(s, s.run.history, key, step)
            meters.preload_meter(s, s.types[kind].unique, key, step)
            meters.preload_meter(s, s.queues[route.queue].rounds, key, step)
            meters.preload_meter(s, route.sequence, key, step)
            meters.preload_meter(s, route.parking_rate, key, step)
            meters.preload_meter(s, route.parking_concurrency, key, step)


@inlined
def _drawn_ahead(s: State) -> int:
    """Call for each job that arrives from outside."""
    if not s.drawn_keys.length:
        return NONE
    if s.run.next_key == s.run.end_key:
        draw_keys_ahead(s)
        if meters.outgrow_cache(s):
            _preload_meters(s)
    s.run.next_key += 1
    return s.drawn_keys[s.run.next_key - 1]


@inlined
def preload_ties(s: State, job: int) -> None:
    """What the job's outcome will touch."""
    if uses(s, Feature.KEYS) and meters.outgrow_cache(s):
        ties = s.job_meters[job]
        preload(s.meters, ties.history)
        preload(s.meters, ties.sequence)
        preload(s.meters, ties.unique)
        preload(s.history_ring, job)
        preload(s.sequence_ring, job)


@inlined
def _key_of(s: State, job: Job, inherited: int) -> int:
    source, keys = s.sources[job.source], s.types[job.type].keys
    key, drawn = source.job_key, NONE if source.kind == NONE else _drawn_ahead(s)
    if traced.has_details(s, job):
        key = traced.details_of(s, job).key
    if key != NONE:
        return key
    return inherited if not keys.count else draw_key(keys, job.key) if drawn == NONE else drawn


@compiled
def on_new_job(s: State, job: int, inherited: int) -> None:
    ties = s.job_meters[job]
    ties.key = _key_of(s, s.jobs[job], inherited)
    ties.asked_us = s.run.now_us
    ties.history = ties.sequence = ties.unique = ties.released_from = ties.line = NONE
    ties.key_slot, ties.round = NONE, 0


@compiled
def join_sequences(s: State, job: int) -> None:
    ties = s.job_meters[job]
    if ties.key != NONE and s.run.history != NONE:
        ties.history = meters.meter_for(s, s.run.history, ties.key)
        s.meters[ties.history].job = ring.appended(s.history_ring, s.meters[ties.history].job, job)
    _join_sequence(s, job)


@inlined
def _join_sequence(s: State, job: int) -> None:
    ties, index = s.job_meters[job], route_of(s, job).sequence
    if not uses(s, Feature.PARKING) or index == NONE:
        return
    member = ties.key
    if s.limits[index].scope == Scope.PARTITION:
        hashed = s.jobs[job].key if member == NONE else mixed(s.workload.key, member)
        member = int(draw(hashed, Purpose.PARTITION, 0) * s.limits[index].partitions)
    if member != NONE:
        ties.sequence = meters.meter_for(s, index, member)
        s.meters[ties.sequence].job = ring.appended(s.sequence_ring, s.meters[ties.sequence].job, job)


@inlined
def _leave_sequence(s: State, job: int) -> None:
    ties = s.job_meters[job]
    if ties.sequence != NONE:
        meter, ties.sequence = s.meters[ties.sequence], NONE
        first = meter.job = ring.without(s.sequence_ring, meter.job, job)
        if first != NONE and s.jobs[first].state == JobState.PARKED and s.job_meters[first].parked_on == NONE:
            parking.unpark(s, first)


@compiled
def reroute(s: State, job: int, route: int) -> None:
    changes_sequence = s.routes[route].sequence != route_of(s, job).sequence
    s.queue_counts[route_of(s, job).queue].moved_in -= 1
    s.queue_counts[s.routes[route].queue].moved_in += 1
    s.job_routes[job] = route
    log_job(s, Logged.MOVED, job, s.routes[route].queue)
    if changes_sequence:
        _leave_sequence(s, job)
        _join_sequence(s, job)


@compiled
def on_outcome(s: State, index: int) -> None:
    job, ties = s.jobs[index], s.job_meters[index]
    if ties.history != NONE:
        meter = s.meters[ties.history]
        s.types[job.type].out_of_order += (job.state == JobState.DONE) & job.measured & (meter.job != index)
        meter.job = ring.without(s.history_ring, meter.job, index)
    _leave_sequence(s, index)


@inlined
def follower_of(s: State, job: int) -> int:
    """The next job of its sequence, if that is ready in the same queue and no limit holds it back. Or NONE."""
    sequence = s.job_meters[job].sequence
    index = NONE if sequence == NONE else ring.following(s.sequence_ring, s.meters[sequence].job, job)
    if index == NONE or s.jobs[index].state > JobState.PARKED or route_of(s, index).queue != route_of(s, job).queue:
        return NONE
    return index if parking.limiting_meter(s, index) == NONE else NONE
