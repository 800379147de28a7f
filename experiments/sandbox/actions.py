"""What can be done in a turn. Each raises SpecError for bad input, and ConflictError if it does not fit the moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, JsonValue, StrictBool
from pydantic_core import from_json, to_json

import engine
from engine.kernel.codes import CopyState, JobState, WorkerState
from engine.spec.errors import Problem, SpecError, spec_error
from engine.spec.incidents import Cancel, Crash, Delete, Incident, Inject, Momentary, Receive, Resize, Surge, TypeName
from engine.spec.parsing import to_data
from engine.spec.values import Count, PositiveCount, PositiveNumber, Seconds, Spec
from experiments.models import SandboxAction
from experiments.sandbox import limits
from experiments.sandbox.transactions import ConflictError, Turn


def _storable(body: JsonValue) -> JsonValue:
    try:
        from_json(text := to_json(body), allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"must be JSON that can be stored: {error}") from None
    if len(text) > limits.MAX_BODY_BYTES:
        raise ValueError(f"the limit is {limits.MAX_BODY_BYTES:,} bytes of JSON, and this has {len(text):,}")
    return body


class NewJob(Spec, frozen=True):
    body: Annotated[JsonValue, AfterValidator(_storable)] = Field(
        default=None, title="Body", description="Any JSON. Whoever receives the job is given it."
    )
    type: TypeName = None
    duration: Seconds | None = Field(
        default=None, title="Duration", description="How long it runs on a simulated worker. Drawn if left out."
    )
    max_attempts: PositiveCount | None = Field(
        default=None, title="Attempt limit", description="In place of the policy's."
    )


class Controls(Spec, frozen=True):
    """Keys left out stay as they are."""

    running: StrictBool | None = Field(default=None, description="Whether the clock runs.")
    speed: Annotated[PositiveNumber, Field(ge=limits.SLOWEST, le=limits.FASTEST)] | None = Field(
        default=None, title="Speed", description="Simulated seconds to each real one."
    )
    generating: StrictBool | None = Field(default=None, description="Whether jobs arrive at the scenario's rates.")


class DeadLetters(Spec, frozen=True):
    jobs: Annotated[tuple[Count, ...], Field(max_length=limits.MAX_AT_ONCE)] | None = Field(
        default=None, description=f"Their ids. If left out, the oldest {limits.MAX_AT_ONCE} not yet sent back."
    )


class _Holder(Spec, frozen=True):
    incident: Incident


@contextmanager
def _blaming_own_keys() -> Iterator[None]:
    """The caller wrote one incident, so its place in a scenario means nothing to them."""
    try:
        yield
    except SpecError as error:
        depths = {"incident": 1, "scenario": 3}
        raise SpecError(
            Problem(each.path[depths.get(str(each.path[0]), 0) :], each.message) for each in error.problems
        ) from None


def checked(turn: Turn, keys: Any) -> Momentary:
    """An incident, given without its time."""
    if isinstance(keys, dict) and "at" in keys:
        raise spec_error(("at",), "leave it out: an action happens now")
    with _blaming_own_keys():
        timed = keys | {"at": (turn.now_us + 1) / 1e6} if isinstance(keys, dict) else keys
        incident: Momentary = engine.parse(_Holder, {"incident": timed}).incident
        limits.check_slots(turn.script.alone(incident), ("scenario", "incidents", 0, "workers"))
    return incident


def as_action(incident: Momentary, **more: Any) -> SandboxAction:
    keys = {key: value for key, value in to_data(incident).items() if key not in ("kind", "at") and value is not None}
    return SandboxAction(kind=incident.kind, keys=keys, **more)


def start_incident(turn: Turn, keys: Any) -> SandboxAction:
    action = as_action(incident := checked(turn, keys))
    match incident:
        case Receive() | Delete():
            raise spec_error(("kind",), "is done through the sandbox's own routes, which give and take receipts")
        case Inject():
            _inject(turn, action)
            return action
        case Cancel() if incident.job not in running_jobs(turn):
            raise ConflictError(f"Job {incident.job} is not running on a worker.")
        case Crash() if incident.worker is not None:
            action.keys["worker"] = _place_in_pool(turn, _pool_of(turn, incident), incident.worker)
        case Resize() if incident.workers > (most := [*turn.script.largest.values()][_pool_of(turn, incident)]):
            raise spec_error(("workers",), f"the limit is {most:,} workers in this pool")
    turn.add(action)
    if isinstance(incident, Surge):
        _check_jobs(turn, "factor")
    return action


def _pool_of(turn: Turn, incident: Momentary) -> int:
    return turn.script.alone(incident).pool_of_incident[0]


def _place_in_pool(turn: Turn, pool_index: int, number: int) -> int:
    """The views number workers by their rows. An incident counts past those that a resize has told to leave."""
    table = turn.run.simulator.table
    pool = table("pools")[pool_index]
    row = int(pool["first_worker"]) + number
    members = table("members")[pool["first_worker"] :][: pool["members"]].tolist()
    if row not in members:
        raise ConflictError(f"Worker {number} is not in the pool, or is leaving it.")
    if table("workers")[row]["state"] != WorkerState.UP:
        raise ConflictError(f"Worker {number} is already down.")
    return int(members.index(row))


def running_jobs(turn: Turn) -> list[int]:
    """Those with an attempt on a simulated worker, longest running first."""
    copies = turn.run.copies
    running = np.sort(copies[copies["state"] == CopyState.RUNNING], order=["start_us", "job"])
    return list(dict.fromkeys(running["job"].tolist()))


def _check_jobs(turn: Turn, key: str) -> None:
    with _blaming_own_keys():
        resolved = turn.script.setup(turn.script.length_us).resolved
    limits.check_jobs(resolved, (key,))


def _inject(turn: Turn, *actions: SandboxAction) -> None:
    turn.add(*actions)
    # Single jobs are bounded by the limit on actions.
    if any(action.keys.get("count", 1) > 1 for action in actions):
        _check_jobs(turn, "count")
    simulator = turn.run.simulator
    times = simulator.table("arrivals")["at_us"][: simulator.jobs]
    for action in actions:
        # The newest incident's jobs are the last of their instant.
        action.job = int(np.searchsorted(times, action.at_us, side="right")) - action.keys.get("count", 1)


def send(turn: Turn, job: NewJob) -> int:
    """Gives the job's id. With no type, it is of the first."""
    keys = job.model_dump(exclude={"body"}) | {"kind": "inject"}
    keys["type"] = job.type or turn.script.base.resolved.type_names[0]
    _inject(turn, action := as_action(checked(turn, keys), body=job.body))
    assert action.job is not None
    return action.job


def dead_letters(turn: Turn) -> list[int]:
    """The dead jobs that have not been sent back, oldest first."""
    dead = np.flatnonzero(turn.run.jobs["state"] == JobState.DEAD)
    if not len(dead):
        return []
    sent = turn.sandbox.actions.filter(resends__isnull=False).order_by().values_list("resends", flat=True)
    letters: list[int] = dead[~np.isin(dead, np.array(list(sent), np.int64))].tolist()
    return letters


def send_back(turn: Turn, letters: DeadLetters) -> dict[int, int]:
    """Each becomes a new job of the same type, duration, attempt limit and body. Gives the new ids by the old."""
    dead = dead_letters(turn)
    chosen = dead[: limits.MAX_AT_ONCE] if letters.jobs is None else list(dict.fromkeys(letters.jobs))
    if others := set(chosen).difference(dead):
        raise ConflictError(f"Job {min(others)} is not dead, or has already been sent back.")
    if not chosen:
        return {}
    table, names, bodies = turn.run.simulator.table, turn.run.setup.resolved.type_names, bodies_of(turn, chosen)
    actions = []
    for job in chosen:
        arrival = table("arrivals")[job]
        keys = {"type": names[arrival["type"]], "duration": int(arrival["duration_us"]) / 1e6}
        if attempts := int(table("sources")[arrival["source"]]["max_attempts"]):
            keys["max_attempts"] = attempts
        actions.append(SandboxAction(kind="inject", keys=keys, body=bodies.get(job), resends=job))
    _inject(turn, *actions)
    return {job: action.job or 0 for job, action in zip(chosen, actions, strict=True)}


def bodies_of(turn: Turn, jobs: list[int]) -> dict[int, Any]:
    return dict(turn.sandbox.actions.filter(job__in=jobs).order_by().values_list("job", "body"))  # type: ignore[arg-type]


def set_controls(turn: Turn, controls: Controls) -> None:
    turn.changes |= controls.model_dump(include={"running", "speed"}, exclude_none=True)
    if controls.generating is None or controls.generating == is_generating(turn):
        return
    if not turn.script.base.resolved.generates:
        raise ConflictError("There is no generator to start: no job type has a rate.")
    turn.add(SandboxAction(kind=SandboxAction.GENERATOR, keys={"running": controls.generating}))
    if not controls.generating:
        _check_jobs(turn, "generating")


def is_generating(turn: Turn) -> bool:
    return turn.script.base.resolved.generates and turn.script.stopped_at_us is None
