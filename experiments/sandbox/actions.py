"""The actions. Each raises SpecError for bad input, and ConflictError if it does not fit the moment."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import AfterValidator, Field, JsonValue, StrictBool
from pydantic_core import from_json, to_json

import engine
from engine import replay
from engine.replay import Replay
from engine.spec.errors import Problem, SpecError, spec_error
from engine.spec.incidents import Cancel, Crash, Delete, Incident, Inject, Momentary, Receive, Resize, Surge, TypeName
from engine.spec.parsing import to_data
from engine.spec.values import Count, Key, PositiveCount, PositiveNumber, Seconds, Spec, microseconds
from engine.units import counted, show_time
from experiments.models import SandboxAction
from experiments.sandbox import limits
from experiments.sandbox.transactions import ConflictError, SandboxTransaction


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
    key: Key | None = Field(
        default=None, title="Key", description="Its tenant, account or host. Drawn from its type if left out."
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


def checked(txn: SandboxTransaction, keys: Any) -> Momentary:
    """An incident, given without its time."""
    if isinstance(keys, dict) and "at" in keys:
        raise spec_error(("at",), "leave it out: an action happens now")
    with _blaming_own_keys():
        timed = keys | {"at": (txn.now_us + 1) / 1e6} if isinstance(keys, dict) else keys
        incident: Momentary = engine.parse(_Holder, {"incident": timed}).incident
        limits.check_slots(txn.action_log.alone(incident), ("scenario", "incidents", 0, "workers"))
    return incident


def as_action(incident: Momentary, **more: Any) -> SandboxAction:
    keys = {key: value for key, value in to_data(incident).items() if key not in ("kind", "at") and value is not None}
    return SandboxAction(kind=incident.kind, keys=keys, **more)


def once(txn: SandboxTransaction, request: bytes, act: Callable[[], SandboxAction]) -> SandboxAction:
    """The action that an equal `request` has already made, or else a new one. An empty request always acts."""
    if not request:
        return act()
    digest = hashlib.sha256(request).hexdigest()
    if (action := txn.sandbox.actions.filter(request_digest=digest).first()) is None:
        action = act()
        action.request_digest = digest
    return action


def start_incident(txn: SandboxTransaction, keys: Any) -> SandboxAction:
    action = as_action(incident := checked(txn, keys))
    match incident:
        case Receive() | Delete():
            raise spec_error(("kind",), "is done through the sandbox's own routes, which give and take receipts")
        case Inject():
            _inject(txn, action)
            return action
        case Cancel() if incident.job not in replay.running_jobs(txn.run):
            raise ConflictError(f"Job {incident.job} is not running on a worker.")
        case Crash() if incident.worker is not None:
            action.keys["worker"] = _place_in_pool(txn, _pool_of(txn, incident), incident.worker)
        case Resize():
            _check_size(txn, incident)
        case Surge() if ended := why_arrivals_ended(txn):
            raise ConflictError(f"{ended} A surge would bring nothing: inject jobs instead, or reset the sandbox.")
        case Surge() if not is_generating(txn):
            raise ConflictError("The generator is stopped, so a surge would bring nothing. Start the generator first.")
    txn.add(action)
    if isinstance(incident, Surge):
        _check_jobs(txn, "factor")
    return action


def _check_size(txn: SandboxTransaction, resize: Resize) -> None:
    most = txn.action_log.largest.get(txn.action_log.base.pools[_pool_of(txn, resize)].name)
    if most is None:
        raise ConflictError("Lambda's ramp sizes this pool. For another size, start a sandbox with other workers.")
    if resize.workers > most:
        raise spec_error(("workers",), f"the limit is {most:,} workers in this pool")


def _pool_of(txn: SandboxTransaction, incident: Momentary) -> int:
    return txn.action_log.alone(incident).pool_of_incident[0]


def _place_in_pool(txn: SandboxTransaction, pool_index: int, number: int) -> int:
    """The views number workers by their rows. An incident counts past those that a resize has told to leave."""
    members = replay.pool_members(txn.run, pool_index)
    if number not in members:
        raise ConflictError(f"Worker {number} is not in the pool, or is leaving it.")
    if not replay.is_up(txn.run, pool_index, number):
        raise ConflictError(f"Worker {number} is already down.")
    return members.index(number)


def _check_jobs(txn: SandboxTransaction, key: str) -> None:
    with _blaming_own_keys():
        resolved = txn.action_log.setup(txn.action_log.length_us).resolved
    limits.check_jobs(resolved, (key,), txn.action_log.appended.jobs_by_type(len(resolved.job_types)))


def _inject(txn: SandboxTransaction, *actions: SandboxAction) -> None:
    txn.add(*actions)
    # Single jobs are bounded by the limit on actions, unless they enqueue others.
    if any(action.keys.get("count", 1) > 1 for action in actions):
        _check_jobs(txn, "count")
    elif txn.action_log.base.resolved.workflows:
        _check_jobs(txn, "type")
    for action in actions:
        action.job = first_job_of(txn.run, action)


def first_job_of(run: Replay, inject: SandboxAction) -> int:
    """The id of the first job that an action added, at any time up to the run's present."""
    # An action's jobs are the last to come from outside in their instant.
    return replay.first_of_last(run, inject.at_us, int(inject.keys.get("count", 1)))


def send(txn: SandboxTransaction, job: NewJob) -> SandboxAction:
    """With no type, the job is of the first."""
    keys = job.model_dump(exclude={"body"}) | {"kind": "inject"}
    keys["type"] = job.type or txn.action_log.base.resolved.type_names[0]
    _inject(txn, action := as_action(checked(txn, keys), body=job.body))
    return action


def dead_letters(txn: SandboxTransaction) -> list[int]:
    """The dead jobs that have not been sent back, oldest first."""
    dead = replay.dead_jobs(txn.run)
    if not dead:
        return []
    sent = set(txn.sandbox.actions.filter(resends__isnull=False).order_by().values_list("resends", flat=True))
    return [job for job in dead if job not in sent]


def send_back(txn: SandboxTransaction, letters: DeadLetters) -> dict[int, int]:
    """Each becomes a new job of the same type, key, duration, attempt limit and body. Gives the new ids by the old."""
    dead = dead_letters(txn)
    chosen = dead[: limits.MAX_AT_ONCE] if letters.jobs is None else list(dict.fromkeys(letters.jobs))
    if others := set(chosen).difference(dead):
        raise ConflictError(f"Job {min(others)} is not dead, or has already been sent back.")
    if not chosen:
        return {}
    bodies, actions = bodies_of(txn, chosen), []
    for job in chosen:
        facts = replay.job_facts(txn.run, job)
        assert facts is not None
        keys = {"type": facts.type, "duration": facts.duration_us / 1e6}
        keys |= {name: value for name in ("max_attempts", "key") if (value := getattr(facts, name))}
        actions.append(SandboxAction(kind="inject", keys=keys, body=bodies.get(job), resends=job))
    _inject(txn, *actions)
    return {job: action.job or 0 for job, action in zip(chosen, actions, strict=True)}


def bodies_of(txn: SandboxTransaction, jobs: list[int]) -> dict[int, Any]:
    return dict(txn.sandbox.actions.filter(job__in=jobs).order_by().values_list("job", "body"))  # type: ignore[arg-type]


def set_controls(txn: SandboxTransaction, controls: Controls) -> None:
    txn.changes |= controls.model_dump(include={"running", "speed"}, exclude_none=True)
    if controls.generating is None or controls.generating == is_generating(txn):
        return
    if not txn.action_log.base.resolved.generates:
        raise ConflictError("There is no generator to start: no job type has a rate.")
    txn.add(SandboxAction(kind=SandboxAction.GENERATOR, keys={"running": controls.generating}))
    if not controls.generating:
        _check_jobs(txn, "generating")


def is_generating(txn: SandboxTransaction) -> bool:
    return txn.action_log.base.resolved.generates and txn.action_log.stopped_at_us is None


def why_arrivals_ended(txn: SandboxTransaction) -> str:
    """Empty until the scenario's own `duration` or `jobs` has ended the generated jobs."""
    own = txn.action_log.own
    if own.duration and txn.now_us >= microseconds(own.duration):
        return f"The scenario's arrivals ended after {show_time(own.duration)}."
    if own.jobs and replay.generated_jobs(txn.run) >= own.jobs:
        return f"The scenario's arrivals ended after {counted(own.jobs, 'job')}."
    return ""
