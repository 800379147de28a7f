"""What is measured as the clock moves: areas under the counts, the series, the working period and recovery."""

from engine.kernel.codes import NEVER, NONE, Blame, Cause, Feature
from engine.kernel.events import later
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.stats.backlog_samples import PILE_CHECKS, read_piles
from engine.kernel.workers.lifecycle import accrue_staffing

_FEW_JOBS = 10


@inlined
def _accrue(s: State, time_us: int) -> None:
    run = s.run
    elapsed_us = float(time_us - run.now_us)
    run.busy_area += run.busy * elapsed_us
    run.ready_area += run.ready * elapsed_us
    run.backlog_area += (run.arrived - run.outcomes) * elapsed_us
    run.now_us = time_us


@compiled
def sample_totals(s: State, totals: Row) -> None:
    run = s.run
    accrue_staffing(s, run.now_us)
    totals.backlog_area = run.backlog_area
    totals.ready_area = run.ready_area
    totals.busy_area = run.busy_area
    totals.worker_area = run.worker_area
    totals.slot_area = run.slot_area
    totals.retries = run.retries
    totals.done = run.done
    totals.lost = run.outcomes - run.done


@compiled
def place_checkpoints(s: State) -> None:
    """They end when the stream of jobs does: a late inject aside, and once the last job's delay is over."""
    delay_us = NEVER
    for index in range(s.workload.type_count):
        if s.measured_of_type[index]:
            delay_us = min(delay_us, s.types[index].delay_us)
    last_us = s.workload.last_steady_us or s.workload.last_arrival_us
    s.run.pile_end_us = min(later(last_us, delay_us), min(s.workload.until_us, NEVER - 1))


@compiled
def _checkpoint_us(s: State) -> int:
    left = PILE_CHECKS - 1 - s.run.checkpoint
    last_us: int = s.run.pile_end_us
    return NEVER if left < 0 else last_us - last_us // PILE_CHECKS * left


@compiled
def pass_marks(s: State, time_us: int) -> None:
    """Take each reading that falls due up to `time_us`. A reading comes just before the events of its instant."""
    run = s.run
    while True:
        warm_us = NEVER if run.warm else s.workload.warmup_us
        edge_us = s.edges[run.edge] if run.edge < run.edge_count else NEVER
        run.mark_us = min(min(warm_us, edge_us), _checkpoint_us(s))
        if run.mark_us > time_us or run.mark_us == NEVER:
            return
        _accrue(s, run.mark_us)
        if run.now_us == warm_us:
            run.warm = True
            run.backlog_max = run.arrived - run.outcomes if run.now_us < time_us else 0
            sample_totals(s, s.window[0])
        elif run.now_us == edge_us:
            sample_totals(s, s.samples[run.edge])
            run.edge += 1
        else:
            read_piles(s)


@inlined
def move_clock(s: State, time_us: int) -> None:
    if time_us >= s.run.mark_us:
        pass_marks(s, time_us)
    _accrue(s, time_us)


@compiled
def close_window(s: State) -> None:
    """The run is over. If it never became quiet, its work ended when it last stood still, or else goes on."""
    run = s.run
    if run.quiet_us == NONE:
        run.quiet_us = last_change_us(s)
        if run.stalled_us != run.quiet_us:
            run.quiet_us = run.now_us
            sample_totals(s, s.window[1])


@compiled
def last_change_us(s: State) -> int:
    """Later events, such as an incident's end, may have moved the clock, but did nothing to any job."""
    change_us: int = max(max(s.run.last_activity_us, s.run.hung_at_us), s.workload.last_arrival_us)
    return change_us


@compiled
def _note_lull(s: State) -> None:
    """The last job has arrived, and nothing runs but what hangs."""
    run = s.run
    if run.quiet_us != NONE or not run.warm:
        return
    # A lull is not the end of the work if none has begun, or while most jobs wait out a delay or a backoff.
    stragglers = run.last_activity_us != NONE and run.arrived - run.outcomes <= max(run.outcomes, _FEW_JOBS)
    if run.ready == 0 and stragglers:
        run.quiet_us = run.now_us
    elif run.now_us != last_change_us(s):
        return
    run.stalled_us = run.now_us
    sample_totals(s, s.window[1])


@inlined
def note_failure(s: State, copy: Row, cause: int) -> None:
    run, job = s.run, s.jobs[copy.job]
    refused = s.uses & Feature.DEPENDENCIES != 0 and cause == Cause.ERROR and copy.call_failed
    if run.now_us >= run.first_incident_us and job.ready_us <= run.disturbed_until_us:
        is_own = cause == Cause.ERROR and not refused and not (s.uses & Feature.GATES and not copy.admitted)
        job.blame = Blame.ITSELF if is_own else Blame.INCIDENT
    else:
        job.blame = Blame.CROWDING if refused else Blame.ITSELF


@inlined
def note_due(s: State, job: int) -> None:
    """The jobs that an incident brought, or made fail, can become ready after its end."""
    row = s.jobs[job]
    if s.uses & Feature.INCIDENTS and (row.blame == Blame.INCIDENT if row.attempts else _is_of_incident(s, job)):
        s.run.aftershock_us = s.run.now_us


@inlined
def _is_of_incident(s: State, job: int) -> bool:
    return bool(s.sources[s.arrivals[job].source].of_incident)


@inlined
def _watch_recovery(s: State) -> None:
    run = s.run
    if run.now_us < run.first_incident_us:
        if run.warm or run.first_incident_us <= s.workload.warmup_us:
            run.calm_ready = max(run.calm_ready, run.ready)
    elif run.ready > run.calm_ready:
        run.recovery_us = NONE if run.aftershock_us == run.now_us else run.recovery_us
    elif run.recovery_us == NONE and not run.draining:
        over = run.disturbed_until_us <= run.now_us <= s.workload.last_arrival_us
        run.recovery_us = run.now_us - run.disturbed_until_us if over else NONE


@inlined
def observe(s: State) -> None:
    """Call when an instant is over."""
    run = s.run
    run.backlog_max = max(run.backlog_max, run.arrived - run.outcomes)
    run.least_ready = min(run.least_ready, run.ready)
    if run.next_arrival_us == NEVER and run.busy == run.hung:
        _note_lull(s)
    if s.uses & Feature.INCIDENTS:
        _watch_recovery(s)
