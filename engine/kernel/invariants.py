"""What must hold whenever an instant is over. Only the checked build, and the uncompiled kernel, test it."""

from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.leases import is_leased
from engine.kernel.codes import NEVER, NONE, BufferState, DeliveryState, Feature, JobState
from engine.kernel.jit import compiled, uses
from engine.kernel.state import State
from engine.kernel.structures import flat_bitset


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
        ready += job.state <= JobState.HELD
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
        if is_leased(s, delivery) and not delivery.renewing:
            ends_first = delivery.state == DeliveryState.RUNNING and delivery.end_us < delivery.expires_us
            has_timer = s.run.now_us < delivery.timer_us <= delivery.expires_us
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
            assert worker.busy == s.pools[worker.pool].concurrency, "a slot is free beside a job that may start"
            following = s.buffer_ring[index].after
            assert following == worker.buffers or s.buffers[following].rank > buffer.rank, "buffers are out of order"
        elif buffer.count and buffer.state == BufferState.BLOCKED:
            dependency = s.subqueues[buffer.blocked_on].dependency
            if dependency == NONE:
                assert _waits_for_limits(s, buffer.queue), "nothing will wake a buffer that a limit blocks"
            else:
                assert not breaker_allows(s, dependency), "a buffer waits for a breaker that would let it start"


@compiled
def _waits_for_limits(s: State, index: int) -> bool:
    queue = s.queues[index]
    return queue.wake_us > s.run.now_us or queue.limits.running + queue.batch.size > queue.limits.max_running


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
                is_held = _is_all_held(s, index) or (not consumer.prefetch and _waits_for_limits(s, index))
                assert is_held, "a job is ready beside a worker with room"


@compiled
def _is_all_held(s: State, index: int) -> bool:
    queue = s.queues[index]
    if not uses(s, Feature.BREAKERS):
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
    size = usage.jobs.made + usage.deliveries.made + usage.events + run.consumer_count * run.queue_count
    run.audit_at = run.events + size // 32
    _audit_events(s)
    _audit_jobs(s)
    _audit_deliveries(s)
    _audit_buffers(s)
    _audit_dispatch(s)
