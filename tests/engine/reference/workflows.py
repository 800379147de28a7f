"""Stages that follow a success."""

from tests.engine.reference import broker, draws
from tests.engine.reference.world import Job


def _to_send(job):
    """Each job of its stages: the stage's place, the job's place in it, and the wave that is enqueued together."""
    wave = 0
    for place, stage in enumerate(job.type.then):
        wave += not stage.parallel
        count = int(stage.count + draws.luck(job.seed, draws.STAGE, place))
        yield from ((place, index, wave) for index in range(count))


def is_complete(job):
    """Whether it, and all that it enqueues, has succeeded."""
    is_sent = job.outcome == "done" and len(job.children) == len([*_to_send(job)])
    return job.outcome == "merged" or (is_sent and all(map(is_complete, job.children)))


def last_end(job):
    return max([job.end, *map(last_end, job.children)])


def _has_job_to_send(job):
    waves, sent = [wave for *_, wave in _to_send(job)] if job.outcome == "done" else [], len(job.children)
    return sent < len(waves) and ((sent and waves[sent - 1] == waves[sent]) or all(map(is_complete, job.children)))


def send_job(world):
    if not (job := next(filter(_has_job_to_send, world.jobs), None)):
        return False
    planned = [*_to_send(job)]
    place, index, wave = planned[len(job.children)]
    kind, seed = world.types[job.type.then[place].type], draws.child_seed(job, place, index)
    child = Job(kind, world.now, draws.drawn_us(kind.duration, seed, draws.DURATION), seed, parent=job)
    job.children.append(child)
    broker.enqueue(world, child)
    is_single = [each for *_, each in planned].count(wave) == 1
    if world.policy.platform.next_stage_at == "front" and is_single and child.due == world.now:
        child.ready_since = job.arrival
    return True
