"""What must hold whenever an instant is over. Only the checked build, and the uncompiled kernel, test it."""

from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.leases import ends_at_us, is_acknowledged_by_another, is_leased
from engine.kernel.codes import NEVER, NONE, BufferState, DeliveryState, Feature, JobState, LimitKind
from engine.kernel.jit import compiled, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.structures import bitset, flat_bitset
from engine.kernel.workers.capacity import free_slots


@compiled
def _audit_events(s: State) -> None:
    count, first = 0, s.event_tree[1]
    for entry in range(s.usage.event_entries):
        time_us = s.event_tree[s.usage.event_entries + entry].time_us
        count += time_us < NEVER
        assert time_us > s.run.now_us, "an event was passed over"
        assert time_us >= first.time_us + (s.event_tags[entry] < s.event_tags[first.entry]), "events are out of order"
    assert count == s.usage.events, "the events are miscounted"


@compiled
def _audit_jobs(s: State) -> None:
    run, in_flight, ready, waiting, references = s.run, 0, 0, 0, 0
    for index in range(s.usage.jobs.made):
        job = s.jobs[index]
        in_flight += job.state < JobState.DONE
        ready += job.state <= JobState.PARKED
        waiting += job.state == JobState.WAITING
        references += job.references
        assert job.references or not JobState.DONE <= job.state < JobState.FREE, "a finished job keeps its row"
    assert in_flight == run.arrived - run.outcomes, "the jobs in flight are miscounted"
    assert references == s.usage.live_deliveries, "the references to jobs are miscounted"
    for index in range(s.workload.type_count):
        waiting -= s.types[index].waiting
    assert waiting == 0, "the waiting jobs are miscounted"
    for index in range(run.queue_count):
        ready -= s.queues[index].ready
    assert ready == 0, "a queue's ready jobs are miscounted"


@compiled
def _audit_deliveries(s: State) -> None:
    live, ready = 0, 0
    for index in range(s.usage.deliveries.made):
        delivery = s.deliveries[index]
        if delivery.state == DeliveryState.FREE:
            continue
        live += 1
        ready += delivery.state == DeliveryState.PREFETCHED
        job = s.jobs[delivery.job]
        assert job.state != JobState.FREE, "a delivery's job has been freed"
        assert job.number == delivery.number, "a delivery's job has lost its row"
        if is_leased(s, delivery) and not delivery.endless and not is_acknowledged_by_another(s, delivery):
            ends_first = delivery.state == DeliveryState.RUNNING and delivery.end_us < delivery.expires_us
            has_timer = s.run.now_us < delivery.timer_us <= ends_at_us(s, delivery)
            assert ends_first or has_timer, "nothing will notice the end of a lease"
    assert live == s.usage.live_deliveries, "the deliveries are miscounted"
    for index in range(s.run.queue_count):
        ready += s.queues[index].ready
    assert ready == s.run.ready, "the ready jobs are miscounted"


@compiled
def _audit_buffers(s: State) -> None:
    for index in range(s.usage.buffers.made):
        buffer = s.buffers[index]
        worker = s.workers[buffer.worker]
        if buffer.count and buffer.state == BufferState.ACTIVE:
            assert free_slots(s, s.pools[worker.pool], worker) <= 0, "a slot is free beside a job that may start"
            following = s.buffer_ring[index].after
            assert following == worker.buffers or s.buffers[following].rank > buffer.rank, "buffers are out of order"
        elif buffer.count and buffer.state == BufferState.BLOCKED:
            dependency = s.subqueues[buffer.blocked_on].dependency
            assert not breaker_allows(s, dependency), "a buffer waits for a breaker that would let it start"
        elif buffer.count and buffer.state == BufferState.THROTTLED:
            concurrency = s.subqueues[buffer.subqueue].concurrency
            is_woken = _will_be_woken(s, buffer.blocked_on) or concurrency != NONE
            assert is_woken, "nothing will wake a buffer that a limit blocks"


@compiled
def _will_be_woken(s: State, index: int) -> bool:
    meter = s.meters[index]
    limit = s.limits[meter.limit]
    return meter.wake_us > s.run.now_us or (limit.kind == LimitKind.CONCURRENCY and meter.level < limit.capacity)


@compiled
def _waits_for_limits(s: State, queue: Queue) -> bool:
    if queue.concurrency != NONE and s.meters[s.limits[queue.concurrency].meter].level < 1:
        return True
    return queue.rate != NONE and _will_be_woken(s, s.limits[queue.rate].meter)


@compiled
def _audit_parked(s: State) -> None:
    """A meter that has parked jobs will be woken, or has released a job that is still in its queue."""
    if not uses(s, Feature.PARKING):
        return
    for index in range(s.usage.jobs.made):
        ties = s.job_meters[index]
        if s.jobs[index].state == JobState.PARKED and ties.parked_on == NONE:
            assert s.meters[ties.sequence].job != index, "the first job of a sequence waits for its turn"
        elif s.jobs[index].state == JobState.PARKED and s.meters[ties.parked_on].parked.root == index:
            meter = s.meters[ties.parked_on]
            is_shut = meter.job != NONE or meter.level < 1 or meter.wake_us > s.run.now_us
            limit = s.limits[meter.limit]
            if limit.kind == LimitKind.OWNER:
                place = meter.member - s.pools[limit.pool].first_worker
                is_shut = meter.wake_us > s.run.now_us or not bitset.has(
                    s, s.consumers[limit.consumer].with_room, place
                )
            assert is_shut or _has_released(s, ties.parked_on), "a job is parked on a meter that has room"


@compiled
def _has_released(s: State, meter: int) -> bool:
    index = s.usage.jobs.made - 1
    while index != NONE and (s.jobs[index].state > JobState.HELD or s.job_meters[index].released_from != meter):
        index -= 1
    return index != NONE


@compiled
def _audit_dispatch(s: State) -> None:
    """Every job that is ready beside a worker with room has a reason to be, and something that will end it."""
    for number in range(0 if s.run.stalls else s.run.consumer_count):
        consumer = s.consumers[number]
        is_polling = consumer.sleepers > 0 and consumer.wake_us <= s.run.now_us
        if not (is_polling or consumer.with_room.top):
            continue
        for index in range(s.run.queue_count):
            queue = s.queues[index]
            if flat_bitset.has(s, consumer.queue_bits, index) and queue.ready and not queue.batch.is_on:
                is_held = _is_all_held(s, index) or (not consumer.prefetch and _waits_for_limits(s, queue))
                assert is_held, "a job is ready beside a worker with room"


@compiled
def _is_all_held(s: State, index: int) -> bool:
    queue = s.queues[index]
    if queue.owner != NONE and not s.pools[s.limits[queue.owner].pool].group_size:
        return True
    if not uses(s, Feature.BREAKERS | Feature.PARKING):
        return False
    for subqueue in range(queue.first_subqueue, queue.end_subqueue):
        if s.subqueues[subqueue].stored and breaker_allows(s, s.subqueues[subqueue].dependency):
            return False
    return True


@compiled
def audit(s: State) -> None:
    """The larger the state, the more seldom, so that a checked run is only a few times slower."""
    run, usage = s.run, s.usage
    if run.events < run.audit_at:
        return
    size = (
        usage.jobs.made
        + usage.deliveries.made
        + usage.events
        + usage.meters.made
        + run.consumer_count * run.queue_count
    )
    run.audit_at = run.events + size // 32
    _audit_events(s)
    _audit_jobs(s)
    _audit_deliveries(s)
    _audit_buffers(s)
    _audit_parked(s)
    _audit_dispatch(s)
