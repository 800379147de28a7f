"""Readings that tell overload, one as each of PARTS equal parts of the arrivals ends.

While jobs wait, as many end as the set-up can manage. It is overloaded if that falls short of its steady traffic,
which is known beforehand. So neither a burst, a peak nor the luck of the arrivals has a say, however high they pile.

Where slots are what is short, the job types that share them are judged together, by their work. Otherwise each is
judged alone. A run's row of `s.run_backlogs` has FINDINGS pairs: a shortfall over its standard error, and its parts.
Last comes the number of groups that were judged.
"""

import math

from engine.kernel.broker.limits import was_throttled
from engine.kernel.codes import (
    NEVER,
    NONE,
    Blame,
    Connection,
    DeliveryState,
    Feature,
    IncidentKind,
    JobState,
    SourceKind,
    Throttled,
    WorkerState,
)
from engine.kernel.events import later
from engine.kernel.faults.dependencies import was_refused
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Job
from engine.kernel.state.stats import Shortfall, Traffic

PARTS = 16
FINDINGS = PARTS // 2
# An incident that goes on for so many times the length of the run is part of the set-up.
LASTING_RUNS = 3
_MIN_PARTS = 3
# A shortfall must keep this share of its pace to the end, which that of a pile that has levelled off does not.
_MIN_FINAL_PACE = 0.4
# As a share of the traffic: the least error of a shortfall, even if every part is alike.
_MIN_ERROR = 0.001


@compiled
def plan_samples(s: State) -> None:
    """They end when the stream of jobs does, once the last job's delay is over."""
    workload = s.workload
    s.sampling.end_us = min(later(workload.stream_end_us, workload.min_delay_us), min(workload.until_us, NEVER - 1))


@inlined
def next_us(s: State) -> int:
    left, end_us = PARTS - 1 - s.sampling.taken, s.sampling.end_us
    return NEVER if left < 0 else end_us - end_us // PARTS * left


@compiled
def _gathering(s: State) -> int:
    """How many ready jobs may be waiting only for their batch to leave."""
    count = 0
    for index in range(s.run.queue_count):
        count += min(s.queues[index].ready, s.queues[index].batch.size - 1)
    for index in range(s.usage.buffers.made):
        count += min(s.buffers[index].count, s.queues[s.buffers[index].queue].batch.size - 1)
    return count


@compiled
def _find_swamped(s: State) -> bool:
    """Mark the dependencies that are asked for more than they can give, refusals aside. Gives whether any is."""
    for index in range(s.dependencies.length):
        s.dependencies[index].done = s.dependencies[index].surging = 0
    for index in range(s.workload.type_count):
        if s.types[index].dependency != NONE:
            s.dependencies[s.types[index].dependency].done += s.types[index].all_done
    found, now_us = False, float(s.run.now_us)
    for index in range(s.dependencies.length):
        dependency = s.dependencies[index]
        # A job that fails after its call was served has to call again.
        calls_each = max((dependency.served - dependency.calls) / (dependency.done + 1), 1.0)
        call_us = dependency.served_us / max(dependency.served, 1)
        dependency.is_swamped = (
            dependency.incidents != NONE
            or dependency.calls > dependency.capacity
            or dependency.first_calls * calls_each * call_us > dependency.capacity * now_us
        )
        if dependency.rate != NONE and dependency.first_units * calls_each > s.limits[dependency.rate].per_us * now_us:
            dependency.is_swamped = True
        found |= dependency.is_swamped
    return found


@inlined
def _is_swamped(s: State, job_type: int) -> bool:
    return s.types[job_type].dependency != NONE and s.dependencies[s.types[job_type].dependency].is_swamped


@inlined
def _is_crowded_out(s: State, job: Job) -> bool:
    """Whether it is to go back to something that cannot take them all, such as a limit that keeps refusing it."""
    if job.attempts > 1 and job.blame == Blame.LIMIT:
        return True
    # From the first incident to the last, the blame does not tell refusals apart.
    if job.attempts > 1 and job.blame == Blame.INCIDENT:
        return s.rules[s.routes[job.type].rules].throttled == Throttled.FAIL or _is_swamped(s, job.type)
    return job.attempts > 0 and _is_swamped(s, job.type)


@inlined
def _progress(s: State, delivery: Delivery) -> float:
    """Without it, a job that takes an hour would end all in one part."""
    is_running = delivery.state == DeliveryState.RUNNING and not _is_connecting(s, delivery)
    if not is_running or delivery.end_us <= delivery.start_us:
        return 0.0
    return min((s.run.now_us - delivery.start_us) / (delivery.end_us - delivery.start_us), 1.0)


@inlined
def _is_connecting(s: State, delivery: Delivery) -> bool:
    return uses(s, Feature.CONNECTIONS) and delivery.connection == Connection.AWAITED


@inlined
def _extra_work_us(s: State, job_type: int, source: int) -> float:
    """An inject's jobs can have a duration of their own."""
    traffic, duration_us = s.traffic[job_type], s.sources[source].duration_us
    return 0.0 if duration_us == NONE else (duration_us - traffic.duration_us) * traffic.stretch


@compiled
def _read_deliveries(s: State) -> None:
    for index in range(s.usage.deliveries.made):
        delivery = s.deliveries[index]
        if delivery.state == DeliveryState.FREE:
            continue
        job, traffic = s.jobs[delivery.job], s.traffic[delivery.type]
        if job.state >= JobState.DONE:
            continue
        if delivery.state == DeliveryState.RUNNING:
            progress = _progress(s, delivery)
            traffic.progress += progress
            traffic.held += _is_connecting(s, delivery)
            s.traffic[traffic.group].progress += progress * _extra_work_us(s, job.type, job.source)
        elif delivery.state == DeliveryState.PREFETCHED:
            traffic.held += 1
        elif delivery.state == DeliveryState.COUNTING_DOWN:
            traffic.crowded_out += _is_crowded_out(s, job)
        elif delivery.state == DeliveryState.ABANDONED and delivery.charged:
            is_refused = was_refused(s, delivery) and _is_swamped(s, job.type)
            traffic.crowded_out += is_refused or (was_throttled(s, delivery) and job.attempts > 1)


@compiled
def _read_jobs(s: State, may_crowd_out: bool) -> None:
    """A pile can have millions of rows, so they are read only if they can tell something."""
    has_own_durations = False
    for index in range(s.workload.source_count):
        source = s.sources[index]
        if source.kind == SourceKind.INJECT and source.duration_us != NONE and source.at_us < s.run.now_us:
            s.traffic[s.traffic[source.type].group].progress += source.count * _extra_work_us(s, source.type, index)
            has_own_durations = True
    is_backing_off = False
    for index in range(s.workload.type_count):
        is_backing_off |= s.types[index].waiting > 0
    if not (has_own_durations or (may_crowd_out and is_backing_off)):
        return
    for index in range(s.usage.jobs.made):
        job = s.jobs[index]
        if job.state == JobState.WAITING:
            s.traffic[job.type].crowded_out += _is_crowded_out(s, job)
        if has_own_durations and job.state < JobState.DONE:
            s.traffic[s.traffic[job.type].group].progress -= _extra_work_us(s, job.type, job.source)


@compiled
def _read_pools(s: State) -> None:
    for index in range(s.run.pool_count):
        pool = s.pools[index]
        if pool.served_count == 0:
            continue
        group, place = s.traffic[s.queues[s.served_queues[pool.first_served]].load.group], 0
        group.slots += pool.members * pool.concurrency
        while place < pool.members:
            worker = s.workers[s.members[pool.first_worker + place]]
            if worker.state == WorkerState.UP and worker.busy + worker.resting < pool.concurrency:
                break
            place += 1
        group.is_full |= pool.members > 0 and place == pool.members


@compiled
def _follow_workflows(s: State) -> None:
    """The steady traffic has every stage in it from the start."""
    index = s.sampling.first_parent
    while index != NONE:
        job_type, traffic = s.types[index], s.traffic[index]
        cut_short = job_type.all_dead + job_type.all_dropped + job_type.all_merged
        in_flight = job_type.arrived - job_type.all_done - cut_short
        for place in range(job_type.first_stage, job_type.end_stage):
            stage = s.stages[place]
            s.traffic[stage.type].unborn += stage.per_job * (traffic.unborn + in_flight)
            s.traffic[stage.type].spared += stage.per_job * (traffic.spared + cut_short)
        index = traffic.next_parent


@inlined
def _never_ran_dry(s: State, route: int) -> bool:
    queue = s.queues[s.routes[route].queue]
    return queue.load.min_ready >= queue.batch.size


@inlined
def _is_surging(traffic: Traffic) -> bool:
    return traffic.served > traffic.steady + 3 * math.sqrt(traffic.steady)


@compiled
def _read_types(s: State, part_us: int) -> None:
    sampling = s.sampling
    never_idle = s.stats.totals.busy_area - sampling.busy_area >= (1 - 1e-9) * s.stats.slots * part_us > 0
    always_held = sampling.min_ready > 0 and sampling.min_ready > _gathering(s)
    for index in range(s.workload.type_count):
        job_type, traffic = s.types[index], s.traffic[index]
        group = s.traffic[traffic.group]
        ended = job_type.all_done + job_type.all_dead + job_type.all_dropped + job_type.all_merged + traffic.progress
        traffic.pile = job_type.arrived - ended - job_type.waiting + traffic.crowded_out + traffic.unborn
        traffic.steady = traffic.per_us * part_us
        traffic.steady *= 1 - traffic.spared / max(job_type.arrived + traffic.unborn + traffic.spared, 1.0)
        traffic.served, traffic.ended = ended - traffic.ended, ended
        traffic.is_backed_up = (
            never_idle
            or _never_ran_dry(s, index)
            or _never_ran_dry(s, s.routes[index].retry_route)
            or (always_held and traffic.held > 0)
            or (traffic.was_crowded_out and traffic.crowded_out > 0)
        )
        traffic.was_crowded_out = traffic.crowded_out > 0
        group.is_backed_up |= traffic.is_backed_up
        group.steady += traffic.steady * traffic.work_us
        group.progress += ended * traffic.work_us
        group.pile += traffic.pile * traffic.work_us
        if _is_surging(traffic):
            group.surging += 1
            if job_type.dependency != NONE:
                s.dependencies[job_type.dependency].surging += 1


@compiled
def _is_disturbed(s: State, part_us: int) -> bool:
    """Whether a passing incident kept the set-up from doing its best in this part. A lasting one starts afresh."""
    start_us, found = s.sampling.part_start_us, s.run.draining > 0
    for index in range(s.run.incident_count):
        incident = s.incidents[index]
        end_us = incident.end_us
        if incident.kind == IncidentKind.CRASH or incident.kind == IncidentKind.DEPLOY:
            end_us = later(end_us, s.pools[incident.pool].restart_us)
        if incident.kind == IncidentKind.RESIZE or end_us // LASTING_RUNS >= s.sampling.end_us:
            if start_us < incident.at_us < s.run.now_us or 0 < incident.at_us == start_us:
                found = True
                for place in range(s.sampling.end_group):
                    s.traffic[place].shortfall.parts = 0
        elif incident.kind != IncidentKind.SURGE:
            found |= min(end_us, s.run.now_us) - max(incident.at_us, start_us) > part_us // 16
    return found


@inlined
def _add_part(shortfall: Shortfall, amount: float) -> None:
    if shortfall.parts == 0:
        shortfall.total = shortfall.jitter = shortfall.totals = shortfall.squares = shortfall.moments = 0.0
        shortfall.last = shortfall.recent = amount
    shortfall.parts += 1
    shortfall.total += amount
    shortfall.jitter += (amount - shortfall.last) * (amount - shortfall.last)
    shortfall.recent = (2 * shortfall.recent + amount) / 3
    shortfall.last = amount
    shortfall.totals += shortfall.total
    shortfall.squares += shortfall.total * shortfall.total
    shortfall.moments += shortfall.total * shortfall.parts


@inlined
def _gives_way(s: State, index: int) -> bool:
    """Whether another type's burst may have used up a limit or a dependency that this one needs."""
    traffic, dependency = s.traffic[index], s.types[index].dependency
    own = 1 if _is_surging(traffic) else 0
    return s.traffic[traffic.group].surging > own or (dependency != NONE and s.dependencies[dependency].surging > own)


@compiled
def _add_shortfalls(s: State, part_us: int) -> None:
    is_calm = not _is_disturbed(s, part_us)
    for index in range(s.workload.type_count, s.sampling.end_group):
        group = s.traffic[index]
        group.served, group.ended = group.progress - group.ended, group.progress
        # What a smaller fleet could not do says nothing of this one.
        if group.slots > group.most_slots and s.sampling.taken:
            group.is_backed_up = False
        group.most_slots = max(group.most_slots, group.slots)
        if not group.is_backed_up:
            group.shortfall.parts = 0
        elif is_calm and group.is_full:
            _add_part(group.shortfall, group.steady - group.served)
    for index in range(s.workload.type_count):
        traffic = s.traffic[index]
        if not (traffic.is_backed_up and s.traffic[traffic.group].is_backed_up):
            traffic.shortfall.parts = 0
        elif is_calm and not s.traffic[traffic.group].is_full and not _gives_way(s, index):
            _add_part(traffic.shortfall, traffic.steady - traffic.served)


@inlined
def _error(shortfall: Shortfall) -> float:
    """Of the total. If jobs end in lumps, as under a quota, the parts differ widely and yet it keeps near a line."""
    parts, points = shortfall.parts, shortfall.parts + 1
    by_parts = shortfall.jitter / (2 * (parts - 1)) * parts
    slope = shortfall.moments - shortfall.totals * parts / 2
    off_line = shortfall.squares - shortfall.totals * shortfall.totals / points
    off_line -= slope * slope * 12 / (parts * points * (parts + 2))
    # A random walk's mean square off its line is a fifteenth of its variance. That is a rough guide, so take twice it.
    return math.sqrt(min(by_parts, 2 * 15 * max(off_line, 0.0) / (parts - 1)))


@inlined
def _score(traffic: Traffic) -> float:
    shortfall = traffic.shortfall
    # A shortfall that is not in the pile is of jobs that have yet to come, as in a lull.
    if shortfall.parts < _MIN_PARTS or not 0 < shortfall.total < 2 * traffic.pile:
        return 0.0
    if shortfall.recent < _MIN_FINAL_PACE * shortfall.total / shortfall.parts:
        return 0.0
    least = _MIN_ERROR * max(traffic.steady * shortfall.parts, shortfall.total)
    return shortfall.total / max(_error(shortfall), least)


@compiled
def _write_findings(s: State) -> None:
    """Each keeps its place from run to run, so that the luck of many queues does not add up."""
    row = s.output.run * (PARTS + 1)
    for place in range(PARTS):
        s.run_backlogs[row + place] = 0.0
    s.run_backlogs[row + PARTS] = float(s.sampling.end_group - s.workload.type_count)
    # A count of jobs, or a trace, that is over before much of it is done is one burst.
    if s.workload.stream_end_us <= s.sampling.brief_us and 4 * s.run.outcomes < s.run.arrived:
        return
    for index in range(s.sampling.end_group):
        traffic = s.traffic[index]
        score, place = _score(traffic), row + 2 * (max(index, traffic.group) % FINDINGS)
        if score > s.run_backlogs[place]:
            s.run_backlogs[place], s.run_backlogs[place + 1] = score, float(traffic.shortfall.parts)


@compiled
def take_sample(s: State) -> None:
    run, sampling = s.run, s.sampling
    part_us, waiting = run.now_us - sampling.part_start_us, run.ready + run.connecting
    for index in range(sampling.end_group):
        traffic = s.traffic[index]
        traffic.steady = traffic.progress = traffic.pile = traffic.unborn = traffic.spared = 0.0
        traffic.held = traffic.crowded_out = traffic.slots = traffic.surging = 0
        traffic.is_backed_up = traffic.is_full = False
    may_crowd_out = (uses(s, Feature.DEPENDENCIES) and _find_swamped(s)) or uses(s, Feature.LIMITS)
    if waiting or may_crowd_out or run.busy >= s.stats.slots:
        _read_deliveries(s)
    _read_jobs(s, may_crowd_out)
    _read_pools(s)
    _follow_workflows(s)
    _read_types(s, part_us)
    _add_shortfalls(s, part_us)
    for index in range(run.queue_count):
        s.queues[index].load.min_ready = s.queues[index].ready
    sampling.min_ready, sampling.busy_area, sampling.part_start_us = waiting, s.stats.totals.busy_area, run.now_us
    sampling.taken += 1
    if sampling.taken == PARTS:
        _write_findings(s)
