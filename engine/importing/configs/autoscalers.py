"""A HorizontalPodAutoscaler or a KEDA ScaledObject, as an autoscaler of the model."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from engine.importing.configs.documents import Node
from engine.importing.configs.environment import is_queue_name
from engine.importing.configs.workers import Setting
from engine.importing.pool_matching import listed

SYNC_PERIOD, KEDA_MAX = 15, 100
_NEVER = 30 * 86_400
_V1 = "autoscaling.alpha.kubernetes.io/"
_QUANTITY = re.compile(r"([0-9]{1,15}(?:\.[0-9]{0,15})?)(m|k|M|Ki|Mi|)")
_SUFFIXES = {"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "Ki": 2**10, "Mi": 2**20}
_AGE = re.compile(r"latency|oldest|(?<![a-z])age(?![a-z])", re.IGNORECASE)
_BACKLOG = re.compile(r"queue|backlog|messages|pending|waiting|lag(?![a-z])", re.IGNORECASE)
_NO_BACKLOG = re.compile(
    r"rate\(|increase\(|per_second|messages_?(sent|received|deleted)|utili[sz]ation", re.IGNORECASE
)
_RUNNING = re.compile(r"unack|active|busy|running|in_?flight|not_?visible|queue_messages\b", re.IGNORECASE)
_MILLISECONDS = re.compile(r"_(ms|millis(econds)?)\b", re.IGNORECASE)
_LABELS = re.compile(r"\{[^{}]*\}")
_ARITHMETIC = re.compile(r"[)\s][*/]|[*/]\s*[\d(]")
_REDIS = ("listLength", 5, "listName", False)
# By KEDA trigger: the key of its target, that key's default, the key of its queue, and whether running jobs count.
_TRIGGERS = {
    **dict.fromkeys(("redis", "redis-cluster", "redis-sentinel"), _REDIS),
    "rabbitmq": ("queueLength", 20, "queueName", False),
    "aws-sqs-queue": ("queueLength", 5, "queueURL", True),
    "azure-queue": ("queueLength", 5, "queueName", True),
    "azure-servicebus": ("messageCount", 5, "queueName", True),
    "gcp-pubsub": ("value", 10, "subscriptionName", True),
    "kafka": ("lagThreshold", 10, "topic", True),
}


@dataclass
class Metric:
    """One thing that a scaler watches. It has no `signal` if the model has none like it."""

    what: str
    signal: str | None = None
    target: Setting | None = None
    queue: str | None = None
    doubt: str = ""


@dataclass
class Scaler:
    node: Node
    metrics: list[Metric]
    keys: dict[str, Setting] = field(default_factory=dict)  # No `target` if it watches nothing that the model has.
    size: Setting | None = None  # The replicas that it holds, or last asked for.
    doubts: list[str] = field(default_factory=list)

    @property
    def queues(self) -> list[str]:
        return list(dict.fromkeys(each.queue for each in self.metrics if each.queue))


def _quantity(node: Node) -> Setting | None:
    if not node:
        return None
    if not (match := _QUANTITY.fullmatch(node.text)) or not float(match[1]):
        raise node.error('must be a quantity above 0, such as "30" or "500m"')
    value = float(match[1]) * _SUFFIXES[match[2]]
    return Setting(int(value) if value.is_integer() else value, str(node))


def _by_name(what: str, name: str, target: Setting | None, is_per_pod: bool) -> Metric:
    """A custom metric, of which only the name tells what it measures."""
    if _ARITHMETIC.search(_LABELS.sub("", name)):  # Its target is then in other units than jobs or seconds.
        return Metric(f"a formula in {what}")
    if target and _AGE.search(name) and not is_per_pod:
        target = target._replace(value=target.value / 1000) if _MILLISECONDS.search(name) else target
        return Metric(what, "age", target, doubt=f"{what} is taken for the oldest job's wait, by its name")
    if target and is_per_pod and _BACKLOG.search(name) and not (_AGE.search(name) or _NO_BACKLOG.search(name)):
        signal = "ready_and_running" if _RUNNING.search(name) else "ready"
        return Metric(what, signal, target, doubt=f"{what} is taken for a count of jobs, by its name")
    return Metric(what)


def _hpa_metric(node: Node) -> Metric:
    kind = node["type"].text
    spec = node[kind[:1].lower() + kind[1:]]
    if kind not in ("External", "Object"):
        return Metric(spec["name"].text[:60] or "a metric of each pod")
    name = spec["metric"]["name"].text or spec["metricName"].text  # The second is v1's and v2beta1's.
    per_pod = spec["target"]["averageValue"] or spec["targetAverageValue"] or spec["averageValue"]
    target = _quantity(per_pod or spec["target"]["value"] or spec["targetValue"])
    return _by_name(f"the metric {listed([name])}", name, target, bool(per_pod))


def _trigger(node: Node) -> Metric:
    kind, given = node["type"].text, node["metadata"]
    what, is_per_pod = f"the {kind[:60]} trigger", node["metricType"].text in ("", "AverageValue")
    if kind not in _TRIGGERS:
        name = " ".join(given[key].text for key in ("query", "metricName", "valueLocation"))
        target = given["threshold"] or given["targetMetricValue"] or given["targetValue"] or given["queryValue"]
        return _by_name(what, name, _quantity(target), is_per_pod)
    target_key, default, queue_key, counts_running = _TRIGGERS[kind]
    queue = re.sub(r"^(rq:)?queue:|^bull:(.+):wait$", lambda m: m[2] or "", given[queue_key].text)
    queue = queue.rpartition("/")[2]
    metric = Metric(what, queue=queue if is_queue_name(queue) and not given["useRegex"].is_true else None)
    if not is_per_pod or given["mode"].text not in ("", "QueueLength", "SubscriptionSize"):
        return metric
    if kind == "rabbitmq":
        address = given["host"].text if given["protocol"].text in ("", "auto") else given["protocol"].text
        counts_running = address.startswith("http") and not given["excludeUnacknowledged"].is_true
        metric.doubt = "" if address else f"{what} is taken to use AMQP, which counts only ready jobs"
    elif given["scaleOnInFlight"].is_false or given["queueLengthStrategy"].text == "visibleonly":
        counts_running = False
    metric.signal = "ready_and_running" if counts_running else "ready"
    target = given[target_key] or given["value"] or given["subscriptionSize"]
    metric.target = _quantity(target) or Setting(default, f"{node}: KEDA's default")
    if any(key.startswith("activation") and value.number for key, value in given.entries):
        metric.doubt = f"{what} has an activation value, but here any job starts the first worker"
    return metric


def _set_target(scaler: Scaler) -> None:
    usable = [each for each in scaler.metrics if each.signal]
    if not usable:
        return
    # The largest demand wins, and of equal backlogs the lowest target makes it.
    chosen = min(usable, key=lambda each: (each.signal == "age", each.target and each.target.value))
    assert chosen.target
    scaler.keys |= {"signal": chosen.target._replace(value=chosen.signal), "target": chosen.target}
    scaler.doubts += [chosen.doubt] if chosen.doubt else []
    if len(usable) > 1:
        scaler.doubts.append(
            f"it follows the largest demand of its {len(usable)} metrics, but here the lowest target applies to all "
            "its queues together, which may ask for more workers"
        )
    scaler.doubts += [f"it also follows {each.what}, which is left out" for each in scaler.metrics if not each.signal]


def _set_whole(scaler: Scaler, key: str, node: Node, least: int = 0) -> None:
    if node.is_known:
        scaler.keys[key] = Setting(node.whole(least), str(node))


def _set_step(scaler: Scaler, key: str, rules: Node) -> None:
    policies = {
        (p["type"].text, p["value"].whole(1) or 1, p["periodSeconds"].whole(1) or 1) for p in rules["policies"].rows
    }
    choose = min if rules["selectPolicy"].text == "Min" else max
    usual = {("Percent", 100, SYNC_PERIOD)} | ({("Pods", 4, SYNC_PERIOD)} if key == "step_up" else set())
    if not policies or (policies == usual and (choose is max or len(usual) == 1)):
        return
    most = scaler.keys["max"].value
    middle = (max(scaler.keys["min"].value if "min" in scaler.keys else 1, 1) + most) / 2
    step = choose(
        (value if kind == "Pods" else math.ceil(middle * value / 100)) * min(SYNC_PERIOD / period, 1)
        for kind, value, period in policies
    )
    scaler.keys[key] = Setting(max(round(step), 1), str(rules["policies"]))
    if any(kind != "Pods" or period > SYNC_PERIOD for kind, _, period in policies):
        scaler.doubts.append(f"{rules.path.rpartition('.')[2]} is taken as {scaler.keys[key].value} pods in each 15 s")


def _set_behavior(scaler: Scaler, behavior: Node) -> None:
    for name, step, window in (("scaleUp", "step_up", "stabilize_up"), ("scaleDown", "step_down", "stabilize")):
        rules = behavior[name]
        _set_whole(scaler, window, rules["stabilizationWindowSeconds"])
        if rules["selectPolicy"].text == "Disabled":
            scaler.keys[window] = Setting(_NEVER, f"{rules['selectPolicy']} is Disabled")
        else:
            _set_step(scaler, step, rules)
        if rules["tolerance"] and "tolerance" not in scaler.keys:
            given = rules["tolerance"]
            scaler.keys["tolerance"] = (given.text.strip("0.") and _quantity(given)) or Setting(0, str(given))


def _camel(value: Any, depth: int = 4) -> Any:
    """autoscaling/v1 keeps `behavior` in an annotation, with capitals."""
    if isinstance(value, dict) and depth:
        return {key[:1].lower() + key[1:]: _camel(inner, depth - 1) for key, inner in value.items()}
    return [_camel(each, depth - 1) for each in value] if isinstance(value, list) and depth else value


def hpa(node: Node) -> Scaler:
    spec, notes = node["spec"], node["metadata"]["annotations"]
    metrics = [_hpa_metric(each) for each in (spec["metrics"] or notes[f"{_V1}metrics"].decoded).rows]
    if spec["targetCPUUtilizationPercentage"] or not metrics:
        metrics.append(Metric("cpu"))
    scaler = Scaler(node, metrics, {"like": Setting("hpa", str(node)), "min": Setting(1, f"{node}: the default")})
    if not spec["maxReplicas"]:
        raise spec["maxReplicas"].error("is required")
    _set_whole(scaler, "min", spec["minReplicas"])
    _set_whole(scaler, "max", spec["maxReplicas"], least=1)
    if scaler.keys["min"].value == 0:
        scaler.keys["like"] = Setting("keda", f"{spec['minReplicas']} is 0")
    if replicas := node["status"]["currentReplicas"].whole():
        scaler.size = Setting(replicas, str(node["status"]["currentReplicas"]))
    _set_target(scaler)
    older = notes[f"{_V1}behavior"].decoded
    _set_behavior(scaler, spec["behavior"] or older.holding(_camel(older.value)))
    return scaler


def scaled_object(node: Node) -> Scaler:
    spec, notes, default = node["spec"], node["metadata"]["annotations"], f"{node}: KEDA's default"
    keys = {"like": Setting("keda", str(node)), "min": Setting(0, default), "max": Setting(KEDA_MAX, default)}
    scaler = Scaler(node, [_trigger(each) for each in spec["triggers"].rows], keys)
    _set_whole(scaler, "min", spec["minReplicaCount"])
    _set_whole(scaler, "max", spec["maxReplicaCount"], least=1)
    _set_whole(scaler, "poll", spec["pollingInterval"], least=1)
    _set_whole(scaler, "cooldown", spec["cooldownPeriod"])
    if spec["idleReplicaCount"].whole() == 0:
        if (least := keys["min"].value) > 1:
            scaler.doubts.append(f"it keeps at least {least} pods while there is work, but here as few as 1")
        _set_whole(scaler, "min", spec["idleReplicaCount"])
    if (held := notes["autoscaling.keda.sh/paused-replicas"]) or notes["autoscaling.keda.sh/paused"].is_true:
        scaler.metrics = [Metric("nothing while it is paused")]
        scaler.size = Setting(held.whole(), str(held)) if held else None
    elif spec["advanced"]["scalingModifiers"]["formula"]:
        scaler.metrics = [Metric("a formula", queue=each.queue) for each in scaler.metrics]
    _set_target(scaler)
    _set_behavior(scaler, spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"])
    for way, window in (("in", "stabilize"), ("out", "stabilize_up")):
        if (paused := notes[f"autoscaling.keda.sh/paused-scale-{way}"]).is_true:
            keys[window] = Setting(_NEVER, str(paused))
    return scaler
