"""What is measured as the clock moves: areas under the counts, the series, the working period and recovery."""

from engine.kernel.codes import NEVER, NONE, Uses
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.staffing import accrue_staffing

# The ready jobs are counted at the end of each of this many equal parts of the arrivals, to tell overload.
PILE_CHECKS = 16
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
def _checkpoint_us(s: State) -> int:
    left = PILE_CHECKS - 1 - s.run.checkpoint
    last_us: int = s.workload.last_arrival_us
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
            s.pile[run.checkpoint] = run.ready
            run.checkpoint += 1


@inlined
def move_clock(s: State, time_us: int) -> None:
    if time_us >= s.run.mark_us:
        pass_marks(s, time_us)
    _accrue(s, time_us)


@compiled
def close_window(s: State) -> None:
    if s.run.quiet_us == NONE:
        s.run.quiet_us = s.run.now_us
        sample_totals(s, s.window[1])


@compiled
def _only_stragglers_remain(s: State) -> bool:
    """A lull is not the end of the work if none has begun, or while most jobs wait out a delay or a backoff."""
    waiting = s.run.arrived - s.run.outcomes
    return bool(s.run.last_activity_us != NONE and waiting <= max(s.run.outcomes, _FEW_JOBS))


@inlined
def observe(s: State) -> None:
    """Call when an instant is over."""
    run = s.run
    run.backlog_max = max(run.backlog_max, run.arrived - run.outcomes)
    if run.next_arrival_us == NEVER and run.ready + run.busy == 0 and run.warm and _only_stragglers_remain(s):
        close_window(s)
    if s.uses & Uses.INCIDENTS:
        if run.now_us < run.first_incident_us:
            run.calm_ready = max(run.calm_ready, run.ready)
        elif run.recovery_us == NONE and run.ready <= run.calm_ready and not run.draining:
            over = run.disturbed_until_us <= run.now_us <= s.workload.last_arrival_us
            run.recovery_us = run.now_us - run.disturbed_until_us if over else NONE
