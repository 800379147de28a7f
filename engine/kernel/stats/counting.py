"""What is counted of each job as it goes, since its row does not last."""

from engine.kernel.broker.batching import slot_share
from engine.kernel.broker.routes import delay_us, route_of
from engine.kernel.codes import NONE, Feature, JobState, Watched
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Job
from engine.kernel.stats.distributions import LATENCY, WAIT, add_sample
from engine.kernel.stats.time_windows import watch, watch_outcome

MAX_ATTEMPTS_COUNTED = 32


@inlined
def count_first_start(s: State, job: Job) -> None:
    if job.measured:
        wait_us = s.run.now_us - job.arrived_us - delay_us(s, job)
        add_sample(s, WAIT, job.type, wait_us)
        watch(s, Watched.WAIT, job.type, job.arrived_us, wait_us)


@inlined
def count_retry(s: State, job: Job) -> None:
    s.run.retries += 1
    if job.measured:
        s.types[job.type].retries += 1
        s.attempt_counts[min(job.attempts - 1, MAX_ATTEMPTS_COUNTED)] -= 1
        s.attempt_counts[min(job.attempts, MAX_ATTEMPTS_COUNTED)] += 1


@inlined
def count_waste(s: State, delivery: Delivery, end_us: int) -> None:
    if s.jobs[delivery.job].measured:
        s.types[delivery.type].wasted_us += max(end_us - delivery.start_us, 0) * slot_share(s, delivery)


@inlined
def count_waiting(s: State, index: int, change: int) -> None:
    s.types[s.jobs[index].type].waiting += change
    if uses(s, Feature.REROUTES):
        s.queue_counts[route_of(s, index).queue].waiting += change


@inlined
def count_loss(s: State, job: Job, loss: int) -> None:
    if job.measured:
        s.losses[loss] += 1
        watch_outcome(s, job.type, job.arrived_us, False, False)
        watch(s, Watched.LATENCY, job.type, job.arrived_us, NONE)


@inlined
def count_outcome(s: State, index: int, outcome: int) -> None:
    job = s.jobs[index]
    job_type = s.types[job.type]
    if uses(s, Feature.REROUTES):
        counts = s.queue_counts[route_of(s, index).queue]
        counts.all_done += outcome == JobState.DONE
        counts.all_dead += outcome == JobState.DEAD
        counts.all_dropped += outcome == JobState.DROPPED
        counts.all_merged += outcome == JobState.MERGED
    s.run.outcomes += 1
    if outcome == JobState.DONE:
        s.run.done += 1
        job_type.all_done += 1
        job_type.done_in_window += s.stats.warm & (s.stats.window_end_us == NONE)
        if job.measured:
            latency_us = s.run.now_us - (s.job_meters[index].asked_us if uses(s, Feature.KEYS) else job.arrived_us)
            job_type.on_time += latency_us <= job_type.deadline_us
            add_sample(s, LATENCY, job.type, latency_us)
            watch(s, Watched.LATENCY, job.type, job.arrived_us, latency_us)
            watch_outcome(s, job.type, job.arrived_us, True, latency_us <= job_type.deadline_us)
    elif outcome == JobState.DEAD:
        job_type.all_dead += 1
        job_type.dead += job.measured
    elif outcome == JobState.MERGED:
        s.run.merged += 1
        job_type.all_merged += 1
        job_type.merged += job.measured
    else:
        job_type.all_dropped += 1
        job_type.dropped += job.measured
