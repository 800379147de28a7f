"""A cell's incidents as rows."""

import numpy as np

from engine.kernel.codes import NONE, UNLIMITED, IncidentKind
from engine.kernel.state.faults import Incident, NamedJob
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.arrays import Rows, as_array, dtype_of
from engine.runner.sources import incident_salts, or_never
from engine.spec.incidents import end_of
from engine.spec.values import microseconds


def incident_rows(setup: ResolvedCell) -> Rows:
    resolved, rows = setup.resolved, []
    for index, (incident, salt) in enumerate(zip(resolved.scenario.incidents, incident_salts(resolved), strict=True)):
        keys = vars(incident)
        count, only = keys.get("count", keys.get("workers")), keys.get("worker")
        pool, grace = setup.pool_of_incident.get(index, NONE), keys.get("grace")
        row = Incident(
            kind=IncidentKind.named(incident.kind),
            at_us=microseconds(incident.at),
            end_us=microseconds(end_of(incident)),
            count=UNLIMITED if count is None else count,
            job=keys.get("job", NONE),
            amount=keys.get("share", keys.get("factor", 0)),
            grace_us=or_never(setup.pools[pool].grace if grace is None and pool != NONE else grace),
            hangs=keys.get("effect") == "hang",
            salt=salt,
            pool=pool,
            first_worker=only or 0,
            end_worker=UNLIMITED if only is None else only + 1,
            dependency=resolved.dependency_of_incident.get(index, NONE),
            queue=setup.queue_of_incident.get(index, NONE),
        )
        rows.append(row)
    return as_array(Incident, rows)


def name_jobs(incidents: Rows) -> Rows:
    """The table of the jobs that are to be deleted, at whose rows those incidents are made to point."""
    deletes = incidents["kind"] == IncidentKind.DELETE
    numbers, incidents["named_job"][deletes] = np.unique(incidents["job"][deletes], return_inverse=True)
    named = np.full(len(numbers) + 1, NONE, dtype_of(NamedJob))
    named["number"][:-1] = numbers
    return named
