"""The readings taken as the clock moves, and the measurement window."""

from engine.kernel.codes import NEVER, NONE
from engine.kernel.jit import compiled, inlined
from engine.kernel.state import State
from engine.kernel.stats import backlog_samples, recovery, time_spent
from engine.kernel.stats.totals import accrue, read_edge, take_totals

_FEW_JOBS = 10


@compiled
def _end_warmup(s: State, is_between_instants: bool) -> None:
    s.stats.warm = True
    s.stats.warmup_backlog_max = s.stats.backlog_max
    s.stats.backlog_max = s.run.arrived - s.run.outcomes if is_between_instants else 0
    s.stats.workers_max = s.stats.workers
    take_totals(s, s.stats.at_window_start)
    for index in range(s.workload.type_count):
        s.types[index].unmeasured = s.types[index].arrived


@compiled
def take_readings(s: State, time_us: int) -> None:
    """Take each reading that falls due up to `time_us`. A reading comes just before the events of its instant."""
    stats = s.stats
    while True:
        warm_us = NEVER if stats.warm else s.workload.warmup_us
        edge_us = s.edges[stats.edge] if stats.edge < s.edges.length else NEVER
        sample_us = s.time_sampling.next_us
        due_us = stats.next_reading_us = min(min(warm_us, edge_us), min(backlog_samples.next_us(s), sample_us))
        if due_us > time_us or due_us == NEVER:
            return
        if due_us == sample_us:
            time_spent.take_sample(s)
            continue
        accrue(s, due_us)
        if due_us == warm_us:
            _end_warmup(s, due_us < time_us)
        elif due_us == edge_us:
            read_edge(s)
        else:
            backlog_samples.take_sample(s)


@inlined
def move_clock(s: State, time_us: int) -> None:
    if time_us >= s.stats.next_reading_us:
        take_readings(s, time_us)
    accrue(s, time_us)


@inlined
def min_end_us(s: State) -> int:
    """It does not hold where the count of jobs ends the arrivals first."""
    return s.workload.min_end_us if s.workload.quota else 0


@inlined
def may_arrive(s: State) -> bool:
    return s.run.next_arrival_us < NEVER or s.run.now_us < min_end_us(s)


@inlined
def last_change_us(s: State) -> int:
    """Later events, such as an incident's end, may have moved the clock, but did nothing to any job."""
    arrivals_end_us = max(s.run.last_arrival_us, min(min_end_us(s), s.run.now_us))
    return max(max(s.run.last_activity_us, s.run.hung_at_us), arrivals_end_us)


@compiled
def close_window(s: State) -> None:
    """The run is over. If it never became quiet, its work ended when it last stood still, or else goes on."""
    stats = s.stats
    if stats.window_end_us == NONE:
        stats.window_end_us = last_change_us(s)
        if stats.standstill_us != stats.window_end_us:
            stats.window_end_us = s.run.now_us
            take_totals(s, stats.at_window_end)


@compiled
def note_lull(s: State) -> None:
    """Call when an instant is over. A lull is when the last job has arrived, and nothing runs but what hangs."""
    run, stats = s.run, s.stats
    if may_arrive(s) or run.busy > run.hung or stats.window_end_us != NONE or not stats.warm:
        return
    # A lull is not the end of the work if no job has ended, or while most jobs wait out a delay or a backoff.
    stragglers = run.outcomes > 0 and run.arrived - run.outcomes <= max(run.outcomes, _FEW_JOBS)
    if run.ready == 0 and stragglers:
        stats.window_end_us = run.now_us
    elif run.now_us != last_change_us(s):
        return
    stats.standstill_us = run.now_us
    take_totals(s, stats.at_window_end)


@inlined
def observe(s: State) -> None:
    """Call when an instant is over."""
    run = s.run
    s.stats.backlog_max = max(s.stats.backlog_max, run.arrived - run.outcomes)
    s.sampling.min_ready = min(s.sampling.min_ready, run.ready + run.connecting)
    recovery.on_instant_end(s)
