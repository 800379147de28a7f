"""Stages that follow a success."""

from tests.engine.reference import broker, draws
from tests.engine.reference.world import Job


def is_complete(job):
    """Whether it, and all that it enqueues, has succeeded."""
    is_sent = job.outcome == "done" and job.stages_sent == len(job.type.then)
    return job.outcome == "merged" or (is_sent and all(map(is_complete, job.children)))


def last_end(job):
    return max([job.end, *map(last_end, job.children)])


def _has_job_to_send(job):
    has_stage = job.outcome == "done" and job.stages_sent < len(job.type.then)
    return has_stage and (job.sent_of_stage or all(map(is_complete, job.children)))


def send_job(world):
    if not (job := next(filter(_has_job_to_send, world.jobs), None)):
        return False
    stage = job.type.then[job.stages_sent]
    kind, seed = world.types[stage.type], draws.child_seed(job, job.stages_sent, job.sent_of_stage)
    child = Job(kind, world.now, draws.drawn_us(kind.duration, seed, draws.DURATION), seed, parent=job)
    job.children.append(child)
    job.sent_of_stage = (job.sent_of_stage + 1) % int(stage.count)
    job.stages_sent += not job.sent_of_stage
    broker.enqueue(world, child)
    if world.policy.platform.next_stage_at == "front" and stage.count == 1 and child.due == world.now:
        child.ready_since = job.arrival
    return True
