"""The part of the forms that is designed by hand: what goes together, what is folded away, and what options say.

A key that is named nowhere here still gets a control, under "More".
"""

from dataclasses import dataclass, replace

from engine.presets import NAMES, preset
from engine.spec.admission import Limits, Partitions
from engine.spec.amounts import EmpiricalAmount
from engine.spec.audit import Audit, Survive
from engine.spec.autoscale import Autoscale, Platform
from engine.spec.delivery import Delivery
from engine.spec.evidence import Evidence, Unknown
from engine.spec.experiment import Experiment
from engine.spec.incidents import Inject
from engine.spec.policy import Policy, QueueOverride, TypeOverride
from engine.spec.retry import Retry
from engine.spec.scenario import Dependency, JobType, Pool, Scenario, Stage
from engine.spec.trace import UploadedTrace
from engine.spec.values import Spec


@dataclass(frozen=True)
class Group:
    keys: tuple[str, ...]
    fold: str = ""  # The title that it is folded under.
    heading: str = ""
    only_if_set: bool = False  # Nobody fills it in by hand.
    stays_folded: bool = False  # Even when it is set.


@dataclass(frozen=True)
class Condition:
    key: str
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Hint:
    unit: str = ""
    placeholder: str = ""
    suggest: str = ""  # Which of the page's lists of suggestions to offer.
    only_with: Condition | None = None
    redraws: bool = False  # Choosing it changes other defaults of its policy.
    paragraph: bool = False
    wide: bool = False
    inline: bool = False  # A choice of shapes that needs no line of its own.
    plain: str = "Values"  # The label of its box, for a key that may also be a table.
    row: str = ""  # What one row is called.
    pair: tuple[str, str] = ("Name", "Value")  # The labels in a row that has a name.
    terse: bool = False  # Its rows are short and many.
    long: bool = False  # Its rows are long enough to fold each one.


def _group(keys: str, fold: str = "") -> Group:
    return Group(tuple(keys.split()), fold)


_DELIVERY = _group("delivery", "Delivery: leases, acknowledgement, prefetch")
_BATCH = _group("batch", "Batching")
_LIMITS = _group("limits", "Limits: length, expiry, rate")
_KEYS = _group("in_order unique partitions", "Keys: strict order, unique jobs, partitions")
_GROUPS: dict[type[Spec], tuple[Group, ...]] = {
    Scenario: (
        _group("duration jobs load seed"),
        _group("warmup until profile", "Warm-up, stopping and a shared profile"),
        _group("trace", "Trace: recorded or listed jobs"),
        _group("job_types pools dependencies incidents"),
        Group(("evidence",), "Evidence: what an import checked", stays_folded=True),
    ),
    JobType: (
        _group("name rate fail_rate duration fault_duration"),
        _group("queue dependency priority deadline units keys", "Queue, dependency, deadline and keys"),
        _group("arrivals burst every cron delay profile then then_after", "Arrival pattern, cron, delay and workflow"),
        _group("poison_rate poison_effect crash_rate hang_rate blocking_rate", "Poison, crashes and hangs"),
    ),
    Audit: (_group("policy faults independent"), _group("survive", "What it must survive")),
    Pool: (
        _group("name workers concurrency"),
        _group(
            "queues speed overhead restart grace recycle_after bad_workers price", "Queues, speed, restarts and price"
        ),
    ),
    Dependency: (
        _group("name capacity rate"),
        _group("burst window overload wait fail_after", "Burst, window and overload"),
    ),
    Policy: (
        _group("name preset order timeout"),
        Group(("retry",), heading="Retries"),
        _DELIVERY,
        _BATCH,
        _group("limits breaker", "Limits and circuit breaker"),
        _KEYS,
        _group("lifo_above weights routes queues types", "Queues and job types: weights, routes, overrides"),
        _group("pools autoscale platform", "Workers, autoscaling and platform"),
        Group(("preset_copies",), "Presets as they were", only_if_set=True),
    ),
    QueueOverride: (_group("order timeout lifo_above"), _group("retry", "Retries"), _DELIVERY, _BATCH, _LIMITS, _KEYS),
    TypeOverride: (
        _group("timeout"),
        _group("retry", "Retries"),
        _group("delivery", "Delivery: leases, acknowledgement"),
        _group("limits", "Limits: expiry, rate"),
        _group("unique", "Unique jobs"),
    ),
    Retry: (
        _group("max_attempts curve base factor power shift delays cap jitter"),
        _group(
            "offset round tick obey_retry_after waits_in when_due queue requeue_at budget",
            "Rounding, Retry-After, waiting place and budget",
        ),
    ),
    Delivery: (
        _group("lease heartbeat ack max_redeliveries prefetch poll"),
        _group("renew_for sweep expiry_hits late_ack poll_when_busy", "Renewals, late acknowledgements and polling"),
        _group("on requeue_at release", "What follows a failure or a shutdown"),
        _group("eject_after eject_for", "Ejecting bad workers"),
    ),
    Limits: (
        _group("max_queue ttl rate burst concurrency per"),
        _group("window window_start by_type", "Windows, and counting by job type"),
        _group("throttled fail_after retry_for", "When a limit is reached"),
    ),
    Platform: (Group(tuple(Platform.model_fields), heading="Platform: what the queue system does by itself"),),
    Autoscale: (
        _group("like pool min max signal target startup poll cooldown"),
        _group(
            "interval phase tolerance step_up step_down stabilize stabilize_up grace",
            "Pace: steps, stabilization and grace",
        ),
    ),
}


def _curves(*curves: str) -> Hint:
    return Hint(only_with=Condition("curve", curves))


_ONLY_ONE = "the only one"
_KEDA = Condition("like", ("keda",))
_WITH_A_SIGNAL = Condition("like", ("none", "hpa", "keda", "lambda"))
# By key alone, or by model and key, which comes first.
_HINTS: dict[str | tuple[type[Spec], str], Hint] = {
    "description": Hint(paragraph=True, wide=True),
    "duration": Hint(plain="Time"),
    "fault_duration": Hint(plain="Time"),
    "durations": Hint(plain="Time"),
    "lease": Hint(plain="Time"),
    "delay": Hint(plain="Time"),
    "units": Hint(plain="Units"),
    "key": Hint(placeholder="as its type"),
    "jitter": Hint(inline=True),
    "factor": Hint(unit="×"),
    "speed": Hint(unit="×"),
    "values": Hint(wide=True, placeholder="e.g. 200ms, 1s, 4s"),
    "factors": Hint(wide=True, placeholder="e.g. 0.5, 1, 2, 1"),
    "dependency": Hint(suggest="dependencies", placeholder=_ONLY_ONE),
    "pool": Hint(suggest="pools", placeholder=_ONLY_ONE),
    "type": Hint(suggest="types", placeholder=_ONLY_ONE),
    "pools": Hint(row="pool"),
    (Experiment, "name"): Hint(wide=True),
    (Experiment, "replications"): Hint(placeholder="automatic"),
    (Experiment, "objective"): Hint(suggest="metrics", placeholder="none chosen"),
    (Experiment, "require"): Hint(row="requirement", placeholder="e.g. lost < 0.1%", suggest="requirements", wide=True),
    (Experiment, "margin"): Hint(placeholder="none"),
    (Experiment, "policies"): Hint(row="policy", long=True),
    (Experiment, "vary"): Hint(row="key to vary", pair=("Key", "Try"), suggest="keys", wide=True),
    (Audit, "policy"): Hint(placeholder="today"),
    (Audit, "faults"): Hint(row="kind of fault", terse=True),
    (Audit, "independent"): Hint(suggest="types"),
    (Survive, "load"): Hint(unit="×"),
    (Survive, "slowdown"): Hint(unit="×"),
    (Scenario, "load"): Hint(unit="×"),
    (Scenario, "jobs"): Hint(placeholder="no limit"),
    (Scenario, "job_types"): Hint(row="job type", long=True),
    (Scenario, "dependencies"): Hint(row="dependency"),
    (Scenario, "incidents"): Hint(row="incident"),
    (Scenario, "trace"): Hint(row="listed job", terse=True, plain="Listed jobs"),
    (JobType, "cron"): Hint(placeholder="e.g. */5 * * * *"),
    (JobType, "then"): Hint(row="stage", terse=True),
    (UploadedTrace, "incidents"): Hint(row="recorded incident"),
    (UploadedTrace, "timeouts"): Hint(
        row="recorded timeout", terse=True, pair=("Job type", "Timeout"), suggest="types"
    ),
    (Evidence, "sources"): Hint(row="source", terse=True, wide=True),
    (Evidence, "misses"): Hint(row="miss", terse=True),
    (Evidence, "faults"): Hint(row="job type", terse=True),
    (Evidence, "unknowns"): Hint(row="unknown"),
    (Unknown, "what"): Hint(wide=True),
    (Unknown, "remedy"): Hint(wide=True),
    (Unknown, "path"): Hint(row="part of the key", terse=True),
    (Stage, "type"): Hint(suggest="types"),
    (EmpiricalAmount, "values"): Hint(wide=True, placeholder="e.g. 200, 800, 3000"),
    (JobType, "queue"): Hint(suggest="queues"),
    (JobType, "dependency"): Hint(suggest="dependencies", placeholder="none"),
    (Pool, "recycle_after"): Hint(unit="attempts", placeholder="never"),
    (Inject, "duration"): Hint(placeholder="as its type"),
    (Inject, "max_attempts"): Hint(placeholder="as the policy"),
    (Pool, "price"): Hint(unit="a worker-hour"),
    (Pool, "queues"): Hint(placeholder="all"),
    (Pool, "concurrency"): Hint(unit="slots each"),
    (Dependency, "capacity"): Hint(unit="calls", placeholder="unlimited"),
    (Dependency, "rate"): Hint(placeholder="unlimited"),
    (Dependency, "burst"): Hint(placeholder="automatic"),
    (Dependency, "wait"): Hint(only_with=Condition("overload", ("wait",)), placeholder="no limit"),
    (Policy, "preset"): Hint(redraws=True),
    (Policy, "lifo_above"): Hint(unit="jobs"),
    (Policy, "autoscale"): Hint(row="autoscaler", plain="Autoscalers"),
    (Policy, "types"): Hint(row="job type override", pair=("Job type", ""), suggest="types", long=True),
    (Policy, "preset_copies"): Hint(row="earlier preset", pair=("Preset", "")),
    (Policy, "weights"): Hint(row="weight", terse=True, pair=("Queue", "Weight"), suggest="queues"),
    (Policy, "routes"): Hint(row="route", terse=True, pair=("Job type", "Goes to the queue"), suggest="types"),
    (Policy, "queues"): Hint(row="queue override", pair=("Queue", ""), suggest="queues", long=True),
    (Retry, "base"): _curves("fixed", "linear", "exponential", "polynomial"),
    (Retry, "factor"): replace(_curves("exponential"), unit="×"),
    (Retry, "power"): _curves("polynomial"),
    (Retry, "shift"): _curves("polynomial"),
    (Retry, "delays"): replace(_curves("list"), placeholder="e.g. 10s, 1m, 10m"),
    (Limits, "max_queue"): Hint(unit="jobs"),
    (Retry, "queue"): Hint(suggest="queues"),
    (Partitions, "count"): Hint(placeholder="one for each slot"),
    (Platform, "scaler"): Hint(redraws=True),
    (Platform, "queue_length"): Hint(redraws=True),
    (Autoscale, "like"): Hint(redraws=True),
    (Autoscale, "max"): Hint(placeholder="required"),
    (Autoscale, "signal"): Hint(only_with=_WITH_A_SIGNAL, redraws=True),
    (Autoscale, "target"): Hint(only_with=_WITH_A_SIGNAL, unit="jobs/worker"),
    (Autoscale, "tolerance"): Hint(only_with=_WITH_A_SIGNAL),
    (Autoscale, "poll"): Hint(only_with=_KEDA),
    (Autoscale, "cooldown"): Hint(only_with=_KEDA),
}

_OPTIONS = {
    "fifo": "FIFO: oldest first",
    "lifo": "LIFO: newest first",
    "sjf": "SJF: shortest first",
    "priority": "By priority",
    "fair": "Fair: types in turn",
    "fair_keys": "Fair: keys in turn",
    "poisson": "At random",
    "constant": "Evenly spaced",
    "plain": "Fixed",
    "table": "On",
    "empirical": "Listed times",
    "units.empirical": "Listed amounts",
    "autoscale.table": "Of one pool",
    "autoscale.plain": "Of several pools",
    "like.none": "No real scaler",
    "hpa": "Kubernetes HPA",
    "keda": "KEDA",
    "lambda": "AWS Lambda",
    "horizon": "Laravel Horizon",
    "ready_and_running": "Ready and running",
    "signal.age": "Oldest job's age",
    "round_robin": "Each in turn",
    "workers_in_two_passes": "Workers, 2 passes",
    "window_start.clock": "By the clock",
    "window_start.first_use": "At first use",
    "until.none": "Outcome, if no time",
    "until.end": "Outcome",
    "curve.list": "Listed delays",
    "jitter.table": "A range of your own",
    "lease.table": "Adaptive",
    "trace.plain": "Jobs listed here",
    "trace.table": "An uploaded trace",
    "durations.none": "Like the recorded ones",
    "failed_jobs.recover": "Succeed next time",
    "failed_jobs.poison": "Fail every attempt",
    "failed_jobs.draw": "Fail as others did",
    "crash.none": "Lease if any, else requeue",
    "value.plain": "These values",
    "value.table": "An even range",
    "waits_in.queue": "The broker",
    "waits_in.slot": "Its slot",
    "waits_in.worker": "A worker",
    **{f"preset.{name}": preset(name).title for name in NAMES},
}


def groups_of(model: type[Spec], keys: list[str]) -> tuple[Group, ...]:
    groups = _GROUPS.get(model, (Group(tuple(keys)),))
    placed = {key for group in groups for key in group.keys}
    return (*groups, Group(tuple(key for key in keys if key not in placed), "More"))


def hint_for(model: type[Spec], key: str) -> Hint:
    return _HINTS.get((model, key)) or _HINTS.get(key) or Hint()


def option_label(key: str, word: str) -> str:
    return _OPTIONS.get(f"{key}.{word}") or _OPTIONS.get(word) or word.replace("_", " ").capitalize()
