"""Workflows. A job that has stages leaves a join behind when it succeeds, which the jobs of each stage report to."""

from engine.kernel.codes import NONE, Drawn, Event, Feature, JobState, Purpose, Watched
from engine.kernel.events import schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import draw_us, key_for, mixed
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
    if join == NONE:
        lineage.parent, lineage.workflow = NONE, job.number if _has_stages(s, job.type) else NONE
        s.types[job.type].workflows += job.measured & _has_stages(s, job.type)
    else:
        lineage.parent, lineage.workflow = s.joins[join].number, s.joins[join].workflow


@inlined
def _begin_stage(s: State, join: Join, index: int) -> None:
    join.enqueued, join.pending = 0, s.stages[join.stage].count
    schedule(s, s.run.now_us, Event.CHILD, join.number, index)


@inlined
def _leave_join(s: State, job_index: int) -> None:
    job, lineage, index = s.jobs[job_index], s.lineages[job_index], take_row(s.usage.joins, s.free_joins)
    join = s.joins[index]
    join.draws_key, join.arrived_us, join.number, join.type = job.key, job.arrived_us, job.number, job.type
    join.key = s.job_meters[job_index].key if uses(s, Feature.KEYS) else NONE
    join.parent, join.workflow, join.measured, join.failed = lineage.join, lineage.workflow, job.measured, False
    join.stage = s.types[job.type].first_stage
    _begin_stage(s, join, index)


@inlined
def _report(s: State, index: int, failed: bool) -> None:
    """One job of the join's stage is over, with all that it enqueued. That may end the joins above it in turn."""
    while index != NONE:
        join = s.joins[index]
        join.pending -= 1
        failed = join.failed = join.failed | failed
        if join.pending:
            return
        join.stage += 1
        if not failed and join.stage < s.types[join.type].end_stage:
            _begin_stage(s, join, index)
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
    if job.state == JobState.DONE and _has_stages(s, job.type):
        _leave_join(s, index)
    elif join != NONE:
        _report(s, join, job.state != JobState.DONE and job.state != JobState.MERGED)
    elif job.state == JobState.MERGED:
        s.types[job.type].merged_workflows += job.measured & _has_stages(s, job.type)


@inlined
def ready_since_us(s: State, index: int) -> int:
    """For the job that the join is enqueueing."""
    join = s.joins[index]
    return join.arrived_us if s.run.next_stage_goes_first and s.stages[join.stage].count == 1 else s.run.now_us


@inlined
def draw_child(s: State, index: int) -> None:
    """Put the stage's next job in `s.child_arrival`, and ask for the one after.

    Its draws come from its parent's, so it meets the same ones whenever the parent succeeds.
    """
    join, child = s.joins[index], s.child_arrival
    stage = s.stages[join.stage]
    child.key = mixed(
        key_for(join.draws_key, Purpose.CHILD, join.stage - s.types[join.type].first_stage), join.enqueued
    )
    child.type, child.source, child.failures = stage.type, s.workload.source_count, 0
    child.duration_us = draw_us(s, stage.type, Drawn.DURATION, child.key, Purpose.DURATION)
    join.enqueued += 1
    if join.enqueued < stage.count:
        schedule(s, s.run.now_us, Event.CHILD, join.number, index)
