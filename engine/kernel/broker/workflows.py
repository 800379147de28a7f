"""Workflows. A job that has stages leaves a join behind when it succeeds, which the jobs of each stage report to.

Where the stages follow a whole burst, its first job opens the join as it arrives, and the burst reports to that.
"""

from engine.kernel import traced
from engine.kernel.codes import NONE, Drawn, Event, Feature, JobState, Purpose, Watched
from engine.kernel.events import schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import draw, draw_us, key_for, mixed
from engine.kernel.state import State
from engine.kernel.state.workflows import Join
from engine.kernel.stats.distributions import WORKFLOW, add_sample
from engine.kernel.stats.time_windows import watch
from engine.kernel.structures.free_list import free_row, take_row


@inlined
def _has_stages(s: State, job_type: int) -> bool:
    return s.types[job_type].first_stage < s.types[job_type].end_stage


@inlined
def on_new_job(s: State, index: int, join: int) -> None:
    if not uses(s, Feature.WORKFLOWS):
        return
    job, lineage = s.jobs[index], s.lineages[index]
    lineage.join = join
    if join != NONE:
        lineage.parent, lineage.workflow = s.joins[join].number, s.joins[join].workflow
    elif s.types[job.type].joins_bursts:
        _join_burst(s, index)
    else:
        lineage.parent, lineage.workflow = NONE, job.number if _has_stages(s, job.type) else NONE
        s.types[job.type].workflows += job.measured & _has_stages(s, job.type)


@compiled
def _join_burst(s: State, index: int) -> None:
    job, lineage = s.jobs[index], s.lineages[index]
    job_type = s.types[job.type]
    if job_type.burst_join == NONE or s.joins[job_type.burst_join].arrived_us != s.run.now_us:
        lineage.workflow = job.number
        job_type.burst_join = _open_join(s, index)
        job_type.workflows += job.measured
        s.joins[job_type.burst_join].key = NONE
    lineage.join, lineage.parent, lineage.workflow = job_type.burst_join, NONE, s.joins[job_type.burst_join].workflow
    s.joins[lineage.join].pending += 1


@inlined
def _open_join(s: State, job_index: int) -> int:
    job, lineage, index = s.jobs[job_index], s.lineages[job_index], take_row(s.usage.joins, s.free_joins)
    join = s.joins[index]
    join.draws_key, join.arrived_us, join.number, join.type = job.key, job.arrived_us, job.number, job.type
    join.parent, join.workflow, join.measured, join.failed = lineage.join, lineage.workflow, job.measured, False
    join.first_traced = traced.details_of(s, job).first_stage if traced.has_details(s, job) else NONE
    join.next_stage, join.pending = s.types[job.type].first_stage, 0
    return index


@inlined
def _traced_place(s: State, join: Join, stage: int) -> int:
    """In `s.traced_stages`, or NONE if the stage's jobs are drawn."""
    is_traced = join.first_traced != NONE and s.stages[stage].is_traced
    return join.first_traced + stage - s.types[join.type].first_stage if is_traced else NONE


@inlined
def _jobs_in(s: State, join: Join, stage: int) -> int:
    place, count = _traced_place(s, join, stage), s.stages[stage].count
    if place != NONE:
        return s.traced_stages[place + 1] - s.traced_stages[place]
    if count == int(count):
        return int(count)
    return int(count + draw(join.draws_key, Purpose.STAGE, stage - s.types[join.type].first_stage))


@inlined
def _begins_stage(s: State, join: Join, index: int) -> bool:
    """The next that has any jobs, with those that are parallel to it. False if there is none."""
    join.stage, join.enqueued, end = join.next_stage, 0, s.types[join.type].end_stage
    while join.next_stage < end and (not join.pending or s.stages[join.next_stage].is_parallel):
        join.pending += _jobs_in(s, join, join.next_stage)
        join.next_stage += 1
    join.unsent, join.is_single = join.pending, join.pending == 1
    if join.pending:
        schedule(s, s.run.now_us, Event.CHILD, join.number, index)
    return join.pending > 0


@inlined
def _report(s: State, index: int, failed: bool) -> None:
    """One job that the join waits for is over, with all that it enqueued. That may end the joins above it in turn."""
    while index != NONE:
        join = s.joins[index]
        join.pending -= 1
        failed = join.failed = join.failed | failed
        if join.pending:
            return
        if s.types[join.type].burst_join == index:
            s.types[join.type].burst_join = NONE
        if not failed and _begins_stage(s, join, index):
            return
        parent = join.parent
        if parent == NONE and join.measured and not failed:
            add_sample(s, WORKFLOW, join.type, s.run.now_us - join.arrived_us)
            watch(s, Watched.WORKFLOW_LATENCY, join.type, join.arrived_us, s.run.now_us - join.arrived_us)
        free_row(s.usage.joins, s.free_joins, index)
        index = parent


@compiled
def on_outcome(s: State, index: int) -> None:
    job, join = s.jobs[index], s.lineages[index].join
    if job.state == JobState.DONE and _has_stages(s, job.type) and not s.types[job.type].joins_bursts:
        join = _open_join(s, index)
        s.joins[join].key = s.job_meters[index].key if uses(s, Feature.KEYS) else NONE
        s.joins[join].pending = 1  # The job itself.
    if join != NONE:
        _report(s, join, job.state != JobState.DONE and job.state != JobState.MERGED)
    elif job.state == JobState.MERGED:
        s.types[job.type].merged_workflows += job.measured & _has_stages(s, job.type)


@inlined
def ready_since_us(s: State, index: int) -> int:
    """For the job that the join is enqueueing."""
    join = s.joins[index]
    return join.arrived_us if s.run.next_stage_goes_first and join.is_single else s.run.now_us


@inlined
def draw_child(s: State, index: int) -> None:
    """Put the join's next job in `s.child_arrival`, and ask for the one after.

    Its draws come from its parent's, so it meets the same ones whenever the parent succeeds.
    """
    join, child = s.joins[index], s.child_arrival
    while join.enqueued == _jobs_in(s, join, join.stage):
        join.stage, join.enqueued = join.stage + 1, 0
    stage, place = s.stages[join.stage], _traced_place(s, join, join.stage)
    child.key = mixed(
        key_for(join.draws_key, Purpose.CHILD, join.stage - s.types[join.type].first_stage), join.enqueued
    )
    child.type, child.source, child.failures, child.duration_us = stage.type, s.workload.source_count, 0, NONE
    if place != NONE:
        recorded = s.trace[s.traced_children[s.traced_stages[place] + join.enqueued]]
        child.failures, child.duration_us = recorded.failures, recorded.duration_us
    if child.duration_us == NONE:
        child.duration_us = draw_us(s, stage.type, Drawn.DURATION, child.key, Purpose.DURATION)
    join.enqueued, join.unsent = join.enqueued + 1, join.unsent - 1
    if join.unsent:
        schedule(s, s.run.now_us, Event.CHILD, join.number, index)
