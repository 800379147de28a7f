"""One autoscaler as the spec of a ScaledObject or of a HorizontalPodAutoscaler."""

from collections.abc import Callable
from math import ceil
from typing import Any, Literal, NamedTuple

from engine.export.fleet import Fleet
from engine.export.kubernetes.triggers import METRIC, PROMETHEUS, real_name, trigger_for
from engine.export.target import Data
from engine.planning.scalers import HPA_STABILIZE
from engine.spec.autoscale import Autoscale
from engine.spec.scenario import Pool

SYNC_SECONDS, TOLERANCE, LONGEST_WINDOW = 15, 0.1, 3600
LARGEST = 2**31 - 1
REASONS = {
    "like": "It follows its own rules.",
    "min": "An HPA cannot scale to zero. KEDA can.",
    "interval": "The cluster's controller looks every 15 s, for all its HPAs.",
    "phase": "It is not in step with the clock.",
    "target": "This trigger takes a whole number, and a quantity has at most three decimals.",
    "step_up": "It takes one step in 15 s.",
    "step_down": "It takes one step in 15 s.",
    "stabilize": "A window is whole seconds, up to an hour.",
    "stabilize_up": "A window is whole seconds, up to an hour.",
    "poll": "It is whole seconds.",
    "cooldown": "It is whole seconds.",
}


class Source(NamedTuple):
    """Where a scaler reads its signal. The target lies in a list, which a merge patch could only replace whole."""

    spec: Data
    target_path: str  # As a JSON Pointer.
    target: str
    guards: Data  # What the object must have, by JSON Pointer, for that path to be the right one.


class Scaler(NamedTuple):
    name: Literal["keda", "hpa"]
    title: str
    version: str
    api_version: str
    kind: str
    # By dotted path in the spec. None is the default, which is left unset.
    values: Callable[[Autoscale], Data]
    source: Callable[[Fleet, Pool, Autoscale], Source]


def nearest_rules(rules: Autoscale, scaler: Scaler, fleet: Fleet, pool: Pool) -> Autoscale:
    """`rules` have every default filled in, and so does the result."""

    def step(size: int | None) -> int | None:
        return size and max(1, min(round(size * SYNC_SECONDS / rules.interval), LARGEST))

    trigger = trigger_for(fleet, rules.signal)
    is_whole = scaler.name == "keda" and trigger.is_whole and len(fleet.queues_of(pool)) == 1
    values: dict[str, Any] = rules.model_dump(include={"max", "signal", "tolerance", "startup", "grace"}) | {
        "pool": pool.name,
        "like": scaler.name,
        "min": max(rules.min, scaler.name == "hpa"),
        "target": max(1, round(rules.target)) if is_whole else max(0.001, round(rules.target, 3)),
        "interval": SYNC_SECONDS,
        "phase": "random",
        # Left to itself an HPA only doubles.
        "step_up": step(rules.step_up) or (None if rules.like in ("hpa", "keda") else rules.max),
        "step_down": step(rules.step_down),
        "stabilize": min(round(rules.stabilize), LONGEST_WINDOW),
        "stabilize_up": min(round(rules.stabilize_up), LONGEST_WINDOW),
    }
    if scaler.name == "keda":
        follows_signal = rules.like != "keda" and rules.min == 0
        poll, cooldown = (rules.interval, rules.stabilize) if follows_signal else (rules.poll, rules.cooldown)
        values |= {"poll": min(ceil(poll), LARGEST), "cooldown": min(round(cooldown), LARGEST)}
    return Autoscale(**values | {"min": int(values["min"])})


def _unless(value: float, default: float) -> int | None:
    return None if value == default else int(value)


def _behavior(rules: Autoscale, prefix: str) -> Data:
    values: Data = {}
    for way, window, step in (
        ("scaleUp", _unless(rules.stabilize_up, 0), rules.step_up),
        ("scaleDown", _unless(rules.stabilize, HPA_STABILIZE), rules.step_down),
    ):
        values |= {
            f"{prefix}.{way}.stabilizationWindowSeconds": window,
            f"{prefix}.{way}.policies": step and [{"type": "Pods", "value": step, "periodSeconds": SYNC_SECONDS}],
            f"{prefix}.{way}.tolerance": None if rules.tolerance == TOLERANCE else _quantity(rules.tolerance),
        }
    return values


def _quantity(value: float) -> str:
    return f"{value:.3f}".rstrip("0").removesuffix(".")


def _keda_values(rules: Autoscale) -> Data:
    sizes = {"minReplicaCount": rules.min, "maxReplicaCount": rules.max}
    times = {"pollingInterval": _unless(rules.poll, 30), "cooldownPeriod": _unless(rules.cooldown, 300)}
    return sizes | times | _behavior(rules, "advanced.horizontalPodAutoscalerConfig.behavior")


def _hpa_values(rules: Autoscale) -> Data:
    return {"minReplicas": rules.min, "maxReplicas": rules.max} | _behavior(rules, "behavior")


def _is_count(rules: Autoscale) -> bool:
    return rules.signal not in ("age", "utilization")


def _keda_source(fleet: Fleet, pool: Pool, rules: Autoscale) -> Source:
    trigger, target = trigger_for(fleet, rules.signal), _quantity(rules.target)
    queues = fleet.queues_of(pool)[: 1 if trigger is PROMETHEUS else None]
    metadata = [trigger.metadata(real_name(fleet, queue), rules.signal) for queue in queues]
    if len(queues) == 1:
        metric_type = "AverageValue" if _is_count(rules) else "Value"
        only = {"type": trigger.type, "metricType": metric_type, "metadata": metadata[0] | {trigger.target_key: target}}
        path = f"/spec/triggers/0/metadata/{trigger.target_key}"
        # A target that is the trigger's default may be left out.
        guards = {"/spec/triggers/0/type": trigger.type} | ({} if target == trigger.default else {path: target})
        return Source({"triggers": [only]}, path, target, guards)
    # KEDA would follow the longest queue, where the simulation adds them up. The formula's target is what counts.
    triggers = [
        {"type": trigger.type, "name": f"queue{number}", "metadata": each | {trigger.target_key: "1"}}
        for number, each in enumerate(metadata)
    ]
    formula = " + ".join(f"queue{number}" for number in range(len(queues)))
    modifiers = {"formula": formula, "target": target, "metricType": "AverageValue"}
    spec = {"triggers": triggers, "advanced.scalingModifiers": modifiers}
    path = "/spec/advanced/scalingModifiers/target"
    return Source(spec, path, target, {path: target})


def _hpa_source(_fleet: Fleet, _pool: Pool, rules: Autoscale) -> Source:
    kind, key = ("AverageValue", "averageValue") if _is_count(rules) else ("Value", "value")
    target = _quantity(rules.target)
    metric = {"type": "External", "external": {"metric": {"name": METRIC}, "target": {"type": kind, key: target}}}
    path = "/spec/metrics/0/external/target"
    # The server rewrites a quantity such as 1.5 or 1000, so only a small whole one can be tested.
    guards = {f"{path}/type": kind} | ({f"{path}/{key}": target} if target.isdigit() and len(target) < 4 else {})
    return Source({"metrics": [metric]}, f"{path}/{key}", target, guards)


SCALERS: dict[str, Scaler] = {
    "keda": Scaler("keda", "KEDA", "2.20", "keda.sh/v1alpha1", "ScaledObject", _keda_values, _keda_source),
    "hpa": Scaler(
        "hpa", "HPA", "2 of the autoscaling API", "autoscaling/v2", "HorizontalPodAutoscaler", _hpa_values, _hpa_source
    ),
}
