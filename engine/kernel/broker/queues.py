"""The broker's queues of ready jobs.

Every order is "the first lane that has a job": one lane for fifo and lifo, a lane for each priority, for each job type
under fair order, or for each band of durations under sjf.
"""

from engine.kernel.codes import NONE, Feature, JobState, Logged, Order
from engine.kernel.events import log_event
from engine.kernel.jit import Row, State, compiled, float_bits, inlined, prefetch
from engine.kernel.structures import bitset, ring
from engine.kernel.structures.priority_buckets import add_to_lane, remove_first, runs_before, sort_lane


@inlined
def queue_of(s: State, job: int) -> int:
    return s.types[s.arrivals[job].type].queue if s.uses & Feature.MANY else 0


@inlined
def group_of(s: State, job: int) -> int:
    return s.types[s.arrivals[job].type].group if s.uses & (Feature.MANY | Feature.GATES) else 0


@compiled
def fit_duration_bands(s: State, queue: Row) -> None:
    """Spread the workload's durations over the queue's lanes, evenly in their logarithm."""
    longest = float(s.workload.longest_us)
    queue.sjf_floor = float_bits(max(float(s.workload.shortest_us), longest * 2.0**-20))
    queue.sjf_shift = 0
    while (float_bits(longest) - queue.sjf_floor) >> queue.sjf_shift >= queue.lane_count:
        queue.sjf_shift += 1


@inlined
def _lane_of(s: State, queue: Row, job: int) -> int:
    if not s.uses & Feature.LANES:
        return 0
    arrival = s.arrivals[job]
    lane: int = s.types[arrival.type].lane
    if queue.order == Order.SJF:
        lane = max(float_bits(float(arrival.duration_us)) - queue.sjf_floor, 0) >> queue.sjf_shift
    return lane


@inlined
def _set_wanting(s: State, queue: Row, wanting: bool) -> None:
    link = queue.first_link
    while link != NONE:
        bitset.put(s, s.run.wanting_bits, s.run.link_count, link, wanting)
        link = s.links[link].next_of_queue


@compiled
def park(s: State, queue: Row) -> None:
    """Pools pass over a throttled queue without looking, until one of its attempts ends or it has a token."""
    queue.parked = True
    _set_wanting(s, queue, False)


@inlined
def unpark(s: State, queue: Row) -> None:
    if queue.parked:
        queue.parked = False
        _set_wanting(s, queue, queue.ready > 0)


@inlined
def _count(s: State, queue: Row, group: Row, change: int) -> None:
    s.run.ready += change
    group.ready += change
    queue.ready += change
    if s.uses & Feature.MANY and queue.ready == max(change, 0):
        _set_wanting(s, queue, change > 0)


@inlined
def make_ready(s: State, job: int, state: int) -> None:
    queue_index = queue_of(s, job)
    queue, group = s.queues[queue_index], s.groups[group_of(s, job)]
    s.jobs[job].ready_us = s.run.now_us
    s.jobs[job].state = state
    lane = _lane_of(s, queue, job)
    add_to_lane(s, queue.order, s.lanes[group.first_lane + lane], job)
    if s.uses & Feature.LANES:
        bitset.put(s, group.lane_bits, queue.lane_count, lane, True)
    _count(s, queue, group, 1)
    queue.entered += 1
    if s.uses & Feature.BATCHES:
        group.oldest = ring.appended(s.age_ring, group.oldest, job)
    if s.uses & Feature.BOUNDS:
        if state == JobState.FRESH:
            s.older_fresh[job] = queue.newest_fresh
            queue.newest_fresh = job
        if queue.ready > queue.max_queue:
            bitset.put(s, s.run.overfull_bits, s.run.queue_count, queue_index, True)
    log_event(s, Logged.READY, job, NONE, NONE, 0)


@inlined
def withdraw(s: State, queue: Row, group: Row, job: int) -> None:
    """Count a job as ready no longer. If it is still in its lane, it is passed over when it comes first."""
    _count(s, queue, group, -1)
    queue.least_ready = min(queue.least_ready, queue.ready)
    if s.uses & Feature.BATCHES:
        group.oldest = ring.without(s.age_ring, group.oldest, job)


@inlined
def _pop(s: State, queue: Row, group: Row, lane_index: int) -> int:
    lane = s.lanes[group.first_lane + lane_index]
    job: int = lane.root
    remove_first(s, queue.order, lane)
    if s.uses & Feature.LANES:
        bitset.put(s, group.lane_bits, queue.lane_count, lane_index, lane.root != NONE)
    return job


@inlined
def _prepare_band(s: State, queue: Row, group: Row, index: int) -> None:
    """Sort the lane if its turn has just come. Meanwhile a scout walks the next lane's list, to load it in time."""
    lane = s.lanes[group.first_lane + index]
    if lane.root == NONE:
        if s.jobs[lane.last].sibling != NONE and index + 1 < queue.lane_count:
            queue.scout = s.lanes[group.first_lane + index + 1].last
        sort_lane(s, Order.SJF, lane)
    if queue.scout != NONE:
        # A scout that is overtaken wanders among stale links, which does no harm.
        queue.scout = s.jobs[queue.scout].sibling
        prefetch(s.jobs[max(queue.scout, 0)])
        prefetch(s.arrivals[max(queue.scout, 0)])


@inlined
def first_lane(s: State, queue: Row, group: Row) -> int:
    """The lane of the next job of a group that has one."""
    while True:
        lane = bitset.next_around(s, group.lane_bits, queue.lane_count, queue.turn) if s.uses & Feature.LANES else 0
        if s.uses & Feature.LANES and queue.order == Order.SJF:
            _prepare_band(s, queue, group, lane)
        withdrawals = s.uses & (Feature.CLAIMS | Feature.BOUNDS)
        if not withdrawals or s.jobs[s.lanes[group.first_lane + lane].root].state <= JobState.READY:
            return lane
        _pop(s, queue, group, lane)


@compiled
def goes_before(s: State, queue: Row, group: Row, other: Row) -> bool:
    """Whether the next job of one group of a queue goes before that of another."""
    lane, other_lane = first_lane(s, queue, group), first_lane(s, queue, other)
    if lane != other_lane:
        sooner: bool = (lane - queue.turn) % queue.lane_count < (other_lane - queue.turn) % queue.lane_count
        return sooner
    return runs_before(s, queue.order, s.lanes[group.first_lane + lane].root, s.lanes[other.first_lane + lane].root)


@inlined
def take_next(s: State, queue: Row, group: Row) -> int:
    lane = first_lane(s, queue, group)
    job = _pop(s, queue, group, lane)
    withdraw(s, queue, group, job)
    s.jobs[job].state = JobState.DELIVERED
    if s.uses & Feature.LANES and queue.order == Order.FAIR:
        queue.turn = lane + 1
    return job
