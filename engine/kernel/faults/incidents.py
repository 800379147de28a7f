"""Incidents beginning and ending."""

from engine.kernel.broker.external_consumers import delete, receive
from engine.kernel.codes import NEVER, NONE, UNLIMITED, Event, IncidentKind, WorkerState
from engine.kernel.events import later, schedule
from engine.kernel.faults.disruptions import cancel, crash, cut_off, drain, resize
from engine.kernel.jit import compiled
from engine.kernel.state import State
from engine.kernel.state.faults import Incident
from engine.kernel.state.workers import Pool
from engine.kernel.stats.recovery import calm_start_us
from engine.kernel.structures import ring


@compiled
def schedule_incidents(s: State) -> None:
    """The event's job number orders those of one instant as they are listed; its subject tells an end from a start."""
    s.recovery.first_incident_us = NEVER
    for index in range(s.run.incident_count):
        incident = s.incidents[index]
        schedule(s, incident.at_us, Event.INCIDENT, index, 0)
        schedule(s, incident.end_us, Event.INCIDENT, index, 1)
        s.recovery.first_incident_us = min(s.recovery.first_incident_us, incident.at_us)
        s.recovery.disturbed_until_us = max(s.recovery.disturbed_until_us, incident.end_us)
    s.recovery.next_sample_us = calm_start_us(s)


@compiled
def _slowdown(s: State, first: int) -> float:
    factor, index = 1.0, first
    while index != NONE:
        if s.incidents[index].kind == IncidentKind.SLOWDOWN:
            factor *= s.incidents[index].amount
        index = ring.following(s.incident_ring, first, index)
    return min(factor, 1e30)


@compiled
def _toggled(s: State, first: int, index: int, ending: bool) -> int:
    return ring.without(s.incident_ring, first, index) if ending else ring.appended(s.incident_ring, first, index)


@compiled
def _hit(s: State, incident: Incident, pool: Pool, index: int) -> bool:
    """False if the worker is down, and so beyond a crash or a deploy."""
    if incident.kind == IncidentKind.PARTITION:
        cut_off(s, index, incident.end_us)
    elif s.workers[index].state != WorkerState.UP:
        return False
    elif incident.kind == IncidentKind.DEPLOY:
        drain(s, index, incident.grace_us)
    else:
        crash(s, index)
        s.recovery.disturbed_until_us = max(s.recovery.disturbed_until_us, later(s.run.now_us, pool.restart_us))
    return True


@compiled
def _hit_workers(s: State, incident: Incident, pool: Pool) -> None:
    """Those that are leaving come after the numbered ones."""
    remaining = incident.count
    for number in range(incident.first_worker, min(incident.end_worker, pool.members)):
        if remaining:
            remaining -= _hit(s, incident, pool, s.members[pool.first_worker + number])
    for index in range(pool.first_worker, pool.first_worker + pool.worker_rows):
        if remaining and incident.end_worker == UNLIMITED and s.workers[index].leaving:
            remaining -= _hit(s, incident, pool, index)


@compiled
def on_incident(s: State, index: int, ending: bool) -> None:
    incident = s.incidents[index]
    kind = incident.kind
    if kind == IncidentKind.STALL:
        s.run.stalls += -1 if ending else 1
    elif incident.dependency != NONE:
        dependency = s.dependencies[incident.dependency]
        dependency.incidents = _toggled(s, dependency.incidents, index, ending)
        dependency.stretch = _slowdown(s, dependency.incidents)
    elif kind == IncidentKind.SLOWDOWN:
        pool = s.pools[incident.pool]
        pool.incidents = _toggled(s, pool.incidents, index, ending)
        pool.stretch = _slowdown(s, pool.incidents) / pool.speed
    elif ending:
        return
    elif kind == IncidentKind.CANCEL:
        cancel(s, incident.job)
    elif kind == IncidentKind.RECEIVE:
        receive(s, s.queues[incident.queue], incident.count)
    elif kind == IncidentKind.DELETE:
        delete(s, s.named_jobs[incident.named_job])
    elif kind == IncidentKind.RESIZE:
        resize(s, s.pools[incident.pool], incident.count, 0, incident.grace_us)
    elif incident.pool != NONE and (kind != IncidentKind.PARTITION or incident.end_us > incident.at_us):
        _hit_workers(s, incident, s.pools[incident.pool])
