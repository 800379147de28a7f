"""The event loop. It runs in slices, and all its state is in the tables, so a pause changes nothing.

Each instant handles its events and arrivals in order, hands ready jobs to free slots, and is then observed.
"""

from engine.kernel import generation, invariants, lookahead
from engine.kernel.broker import jobs, meters
from engine.kernel.broker.breakers import switch_circuit
from engine.kernel.broker.limits import wake_meter
from engine.kernel.broker.offers import wake_queue
from engine.kernel.broker.ordering import fit_duration_bands
from engine.kernel.codes import NEVER, NONE, Cause, Circuit, DeliveryState, Event, Feature, Order, Purpose, Status
from engine.kernel.events import (
    KIND_SHIFT,
    MAX_JOB_NUMBER,
    MAX_SUBJECT,
    NUMBER_SHIFT,
    schedule,
    shrink_tree,
    take_first,
)
from engine.kernel.faults.disruptions import crash, end_grace, heal, on_lease_timer
from engine.kernel.faults.incidents import on_incident, schedule_incidents
from engine.kernel.jit import compiled, inlined, is_checked, rarely, uses, using_only
from engine.kernel.rng import draw
from engine.kernel.state import State
from engine.kernel.state.run import Match
from engine.kernel.stats import backlog_samples, time_spent
from engine.kernel.stats.observation import (
    close_window,
    may_arrive,
    min_end_us,
    move_clock,
    note_lull,
    observe,
    take_readings,
)
from engine.kernel.stats.totals import accrue
from engine.kernel.workers import autoscaling, consumer_groups, ejection, heartbeats, lifecycle, polling
from engine.kernel.workers.attempt_end import end_batch, end_rest, resume_batch
from engine.kernel.workers.attempt_start import asks_again, connect_next, end_connection_wait
from engine.kernel.workers.capacity import set_available
from engine.kernel.workers.dispatch import dispatch_jobs
from engine.kernel.workers.fetching import end_countdown
from engine.kernel.workers.prefetch_buffers import wake_gathering

METERS_PER_JOB = 6


@compiled
def _top_up(s: State) -> int:
    """Only once the last job is drawn is it known whether the clock must go on to the end of `duration`."""
    arrivals = generation.top_up(s)
    if arrivals == NEVER and not s.run.has_drawn_all:
        s.run.has_drawn_all = True
        if min_end_us(s) > s.run.now_us:
            schedule(s, min_end_us(s), Event.WAKE_QUEUE, 0, 0)
    return arrivals


@compiled
def begin(s: State) -> None:
    """Set up time 0, before its events."""
    if not s.workload.is_whole:
        generation.rewind(s)
        s.workload.is_whole = False
    _top_up(s)
    s.sweeping.phase = draw(s.workload.key, Purpose.SWEEP, 0)
    if uses(s, Feature.METERS):
        meters.begin(s)
    schedule(s, 0, Event.WAKE_QUEUE, 0, 0)  # So that time 0 is an instant, even if nothing else happens in it.
    for index in range(s.run.queue_count):
        if s.queues[index].order == Order.SJF:
            fit_duration_bands(s, s.queues[index])
    for index in range(s.run.pool_count):
        lifecycle.start_pool(s, index)
    schedule_incidents(s)
    autoscaling.begin(s)
    backlog_samples.plan_samples(s)
    time_spent.plan_next(s)
    take_readings(s, 0)


@inlined
def _still_stands(s: State, index: int, number: int, state: int) -> bool:
    """For an event about a delivery, whose row may have been used again since."""
    delivery = s.deliveries[index]
    return delivery.state == state and delivery.number == number and delivery.end_us == s.run.now_us


@compiled
def _handle_rare(s: State, kind: int, number: int, subject: int) -> None:
    if kind >= Event.HEAL:
        s.run.beats_sent_us = s.run.now_us
    if kind == Event.LEASE_END:
        on_lease_timer(s, number, subject)
    elif kind == Event.WAKE_METER:
        wake_meter(s, subject)
    elif kind == Event.WAKE_QUEUE:
        wake_queue(s, s.queues[subject])
    elif kind == Event.WAKE_CONSUMER:
        set_available(s, s.consumers[subject], True)
    elif kind == Event.WAKE_BUFFER:
        wake_gathering(s, subject)
    elif kind == Event.CALL_END:
        s.dependencies[subject].calls -= 1
    elif kind == Event.CRASH:
        if _still_stands(s, subject, number, DeliveryState.RUNNING) and s.deliveries[subject].cause == Cause.CRASH:
            crash(s, s.deliveries[subject].worker)
    elif kind == Event.RESUME:
        if _still_stands(s, subject, number, DeliveryState.SLEEPING):
            resume_batch(s, subject)
    elif kind == Event.COUNTDOWN_END:
        if _still_stands(s, subject, number, DeliveryState.COUNTING_DOWN):
            end_countdown(s, subject)
    elif kind == Event.DUE_IN_PLACE:
        jobs.on_due(s, kind, number, subject)
    elif kind == Event.CONNECTION_FREE:
        connect_next(s, subject)
    elif kind == Event.CONNECTION_WAIT_END:
        end_connection_wait(s, subject)
    elif kind == Event.REST_END:
        end_rest(s, subject)
    elif kind == Event.CHILD:
        jobs.enqueue_child(s, subject)
    elif kind == Event.WORKER_UP:
        lifecycle.come_up(s, subject)
    elif kind == Event.READMIT:
        ejection.readmit(s, subject)
    elif kind == Event.HEAL:
        heal(s, subject)
    elif kind == Event.UNBLOCK:
        heartbeats.unblock(s, s.workers[subject])
    elif kind == Event.SESSION_END:
        consumer_groups.end_session(s, subject)
    elif kind == Event.GRACE_END:
        end_grace(s, subject)
    elif kind == Event.PROBE:
        switch_circuit(s, subject, Circuit.PROBING)
    elif kind == Event.INCIDENT:
        on_incident(s, number, subject == 1)
    else:
        assert kind == Event.SCALE, "an event has no handler"
        autoscaling.tick(s, s.scalers[subject])


@inlined
def _handle_first(s: State) -> None:
    entry = s.event_tree[1].entry
    tag = take_first(s)
    kind, number, subject = tag >> KIND_SHIFT, tag >> NUMBER_SHIFT & MAX_JOB_NUMBER, tag & MAX_SUBJECT
    looks_ahead = lookahead.is_worthwhile(s)
    if looks_ahead:
        lookahead.before_event(s, entry, kind, subject)
    if kind == Event.ATTEMPT_END:
        stands = not uses(s, Feature.REDELIVERY) or (
            _still_stands(s, subject, number, DeliveryState.RUNNING) and s.deliveries[subject].cause != Cause.CRASH
        )
        if stands and not (uses(s, Feature.SLOW_REFUSALS) and asks_again(s, subject)):
            end_batch(s, subject)
    elif kind == Event.DUE:
        jobs.on_due(s, Event.DUE, number, subject)
    else:
        _handle_rare(s, kind, number, subject)
    if looks_ahead:
        lookahead.after_event(s)


@inlined
def _precedes_arrival(s: State, first: Match) -> bool:
    if rarely(first.time_us == s.run.next_arrival_us):
        return s.event_tags[first.entry] < Event.SCALE << KIND_SHIFT
    return first.time_us < s.run.next_arrival_us


@inlined
def _arrive(s: State) -> None:
    run = s.run
    arrival = s.arrivals[run.next_arrival]
    run.next_arrival += 1
    run.next_arrival_us = s.arrivals[run.next_arrival].at_us
    run.last_arrival_us = run.now_us
    jobs.enqueue(s, arrival, NONE)


@inlined
def _needs_room(s: State) -> bool:
    """Whether the next event, with the dispatch after it, could outgrow a table. `runner.memory` sets the margins."""
    usage = s.usage
    # Each job that is parked may ask for a wake-up, and each that is looked at may need meters.
    if usage.events + (s.run.ready if uses(s, Feature.PARKING) else 0) > usage.event_room:
        return True
    if uses(s, Feature.METERS) and usage.meters.made + METERS_PER_JOB * s.run.ready > usage.meter_room:
        return True
    if uses(s, ~Feature.PLAIN) and usage.live_deliveries + min(s.run.ready, usage.max_taken) > usage.delivery_room:
        return True
    return uses(s, Feature.LOG) and usage.log_size + 2 * s.run.ready > usage.log_room


@inlined
def _end_instant(s: State) -> None:
    polling.put_idle_to_sleep(s)
    observe(s)
    if is_checked():
        invariants.audit(s)


@compiled
def _stop_the_clock(s: State, until_us: int, has_more: bool) -> None:
    """With no more to happen, the work has ended already, and only an attempt that hangs is cut short."""
    if not has_more:
        close_window(s)
    if has_more or s.run.busy:
        move_clock(s, until_us)
        s.run.last_activity_us = until_us


@inlined
def _set_attention(s: State) -> None:
    s.run.attention_us = min(s.stats.next_reading_us, min(s.workload.until_us, s.run.pause_us) + 1)


@compiled
def _move_on(s: State, next_us: int) -> int:
    """End the run, or move the clock to the next instant. Gives PAUSED if there is no reason to stop there."""
    run, workload = s.run, s.workload
    note_lull(s)
    is_cut_short = workload.cuts_listed or (workload.cuts_generated and workload.quota > 0)
    if not (may_arrive(s) or is_cut_short) and run.outcomes == run.arrived and s.usage.held_deliveries == 0:
        return Status.ENDED
    if next_us > min(workload.until_us, NEVER - 1):
        if workload.until_us < NEVER:
            _stop_the_clock(s, workload.until_us, next_us < NEVER or is_cut_short)
        return Status.ENDED
    move_clock(s, next_us)
    autoscaling.on_instant_start(s)
    _set_attention(s)
    return Status.REACHED if next_us > run.pause_us else Status.PAUSED


@inlined
def _run_events(s: State, stop_at: int) -> int:
    run, first = s.run, s.event_tree[1]
    while run.events < stop_at and not _needs_room(s):
        run.events += 1
        if _precedes_arrival(s, first):
            _handle_first(s)
        else:
            _arrive(s)
        if min(first.time_us, run.next_arrival_us) == run.now_us:
            continue
        if uses(s, Feature.LEASES):
            run.beats_sent_us = run.now_us
        dispatch_jobs(s)
        # Attempts of no length end in the instant in which they start.
        if first.time_us == run.now_us:
            continue
        if jobs.shed_surplus(s):
            continue
        _end_instant(s)
        next_us = min(first.time_us, run.next_arrival_us)
        if rarely((next_us >= run.attention_us) | (run.next_arrival_us == NEVER)):
            status = _move_on(s, next_us)
            if status != Status.PAUSED:
                return status
        else:
            accrue(s, next_us)
            autoscaling.on_instant_start(s)
    return Status.PAUSED


@compiled
def _run_leanest(s: State, stop_at: int) -> int:
    return _run_events(using_only(s, Feature.FAULTS), stop_at)


@compiled
def _run_plain(s: State, stop_at: int) -> int:
    return _run_events(using_only(s, Feature.PLAIN), stop_at)


@compiled
def _run_usual(s: State, stop_at: int) -> int:
    return _run_events(using_only(s, ~Feature.SELDOM), stop_at)


@compiled
def _run_limited(s: State, stop_at: int) -> int:
    return _run_events(using_only(s, Feature.LIMITED), stop_at)


@compiled
def _run_general(s: State, stop_at: int) -> int:
    return _run_events(s, stop_at)


@inlined
def _run_best_copy(s: State, stop_at: int) -> int:
    """Each copy of the loop is compiled without the mechanisms that it is promised are off."""
    if not uses(s, ~Feature.PLAIN):
        return _run_plain(s, stop_at) if uses(s, ~Feature.FAULTS) else _run_leanest(s, stop_at)
    if not uses(s, ~Feature.LIMITED):
        return _run_limited(s, stop_at)
    return _run_general(s, stop_at) if uses(s, Feature.SELDOM) else _run_usual(s, stop_at)


@compiled
def advance(s: State) -> int:
    """Simulate on, drawing jobs as they are needed, until a Status gives a reason not to."""
    run, status = s.run, Status.PAUSED
    _set_attention(s)
    while status == Status.PAUSED and run.events < run.pause_at and not _needs_room(s):
        shrink_tree(s)
        arrivals = _top_up(s)
        if arrivals == 0:
            return Status.PAUSED
        status = _run_best_copy(s, min(run.pause_at, run.events + arrivals))
    return status
