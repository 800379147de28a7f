"""Worker processes as files describe them, and what their command lines say."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.importing.configs.command_lines import CommandLine
from engine.importing.configs.environment import Environment, is_queue_name
from engine.importing.facts import NOT_QUEUES, Basis, FactPath, Findings
from engine.importing.pool_matching import listed

RECORD = "Give a recording from `queuelab record`."


class Setting(NamedTuple):
    value: Any
    source: str
    basis: Basis = Basis.CONFIGURED


@dataclass
class Workers:
    """One pool."""

    name: str
    system: str | None = None
    pool: dict[str, Setting] = field(default_factory=dict)
    rules: dict[FactPath, Setting] = field(default_factory=dict)  # Keys of a policy, for the jobs that they run.
    weights: Setting | None = None
    processes: int = 1  # In each container.
    gaps: dict[str, str] = field(default_factory=dict)  # By key of the pool: what is not known of it.

    @property
    def queues(self) -> list[str]:
        return list(self.pool["queues"].value) if "queues" in self.pool else []


def positive(text: str | None) -> float | None:
    """None for a value that is missing, or that only the running container has."""
    digits = (text or "").replace(".", "", 1)
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 10 and (number := float(text or ""))):
        return None
    return int(number) if number.is_integer() else number


def _set_queues(workers: Workers, names: list[str], source: str, when_absent: str) -> None:
    if names and all(map(is_queue_name, names)):
        workers.pool["queues"] = Setting(list(dict.fromkeys(names)), source)
    else:
        why = "its command takes them from a variable" if names else when_absent
        workers.gaps["queues"] = f"Which queues {listed([workers.name])} serves: {why}. All of them stand in."


def celery_workers(name: str, line: CommandLine, environment: Environment, source: str) -> Workers:
    def option(long: str) -> str | None:
        # Celery's command line also takes each option from a variable.
        return line.last(long) or environment.values.get(f"CELERY_WORKER_{long.upper().replace('-', '_')}")

    def setting(long: str) -> Setting | None:
        return Setting(value, f"{source}, --{long}") if (value := positive(option(long))) else None

    workers, pool = Workers(name, "celery"), option("pool") or "prefork"
    excluded = (option("exclude-queues") or "").split(",")
    queues = [each.strip() for each in (option("queues") or "").split(",") if each not in (*excluded, "")]
    _set_queues(workers, queues, f"{source}, --queues", "its command has no --queues")
    if not queues:
        workers.pool[NOT_QUEUES] = Setting(list(filter(is_queue_name, excluded)), source)
    if pool == "solo":
        workers.pool["concurrency"] = Setting(1, f"{source}, --pool solo")
    elif pool != "threads" and (most := positive((option("autoscale") or "").partition(",")[0])):
        workers.pool["concurrency"] = Setting(most, f"{source}, the most of --autoscale")
    elif concurrency := setting("concurrency"):
        workers.pool["concurrency"] = concurrency
    else:
        workers.gaps["concurrency"] = (
            f"The concurrency of {listed([name])}: its command has no number, and the default is the node's CPUs."
        )
    if pool in ("prefork", "processes") and (tasks := setting("max-tasks-per-child")):
        workers.pool["recycle_after"] = tasks
    if "disable-prefetch" in line.options:
        workers.rules["delivery", "prefetch"] = Setting(0, f"{source}, --disable-prefetch")
    elif multiplier := setting("prefetch-multiplier"):
        workers.rules["delivery", "prefetch"] = multiplier
    hard = setting("time-limit") if pool in ("prefork", "processes", "gevent") else None
    soft = setting("soft-time-limit") if pool in ("prefork", "processes") else None
    if soft and not (hard and hard.value <= soft.value):
        workers.rules |= {("timeout",): soft, ("delivery", "on", "timeout"): soft._replace(value="retry")}
    elif hard:
        workers.rules["timeout",] = hard
    return workers


def rq_workers(name: str, line: CommandLine, source: str) -> Workers:
    workers = Workers(name, "rq", {"concurrency": Setting(1, f"{source}: an RQ worker runs one job at a time")})
    queues = line.arguments or ([] if "config" in line.options else ["default"])
    _set_queues(workers, queues, f"{source}, its command", "they are in its --config module")
    if line.program.endswith("pool"):
        workers.processes = int(positive(line.last("num-workers") or "1") or 0)
    strategy = line.last("dequeue-strategy") or line.last("worker-class") or ""
    if strategy == "round_robin" or strategy.endswith("RoundRobinWorker"):
        workers.rules["platform", "queue_choice"] = Setting("round_robin", f"{source}, its command")
    elif (strategy == "random" or strategy.endswith("RandomWorker")) and workers.queues:
        workers.weights = Setting(dict.fromkeys(workers.queues, 1), f"{source}, its command")
    return workers


def _leave_queues_to_their_pools(fleet: list[Workers]) -> None:
    """A Celery worker with no --queues serves `task_queues`. Most apps set none, and it is then the default queue."""
    named = [queue for each in fleet for queue in each.queues if queue != "celery"]
    for each in fleet:
        excluded = each.pool.pop(NOT_QUEUES, None)
        if excluded and not each.queues and (queues := excluded.value or list(dict.fromkeys(named))):
            each.pool[NOT_QUEUES] = excluded._replace(value=queues)
            del each.gaps["queues"]


def _add_rules(found: Findings, fleet: list[Workers]) -> None:
    """A worker's rule is the policy's if all have it, and otherwise that of the queues that it serves."""
    for each in fleet:
        for path, setting in each.rules.items():
            rivals = [other for other in fleet if path not in other.rules or other.rules[path].value != setting.value]
            is_common = not rivals or path[0] == "platform"
            for layer in [()] if is_common else [("queues", queue) for queue in each.queues]:
                found.add(("policy", *layer, *path), *setting)
            rule = f"{'.'.join(path)} = {setting.value} ({setting.source})"
            if not (is_common or each.queues):
                what = f"Which jobs have {rule}: the queues of {listed([each.name])} are not known. It is left out."
                found.lacks(what, RECORD, ("policy", *path))
            elif sharers := [other.name for other in rivals if is_common or set(other.queues) & set(each.queues)]:
                what = (
                    f"The effect of {rule}, which {listed(sharers)} does not have. Here all workers of a queue agree."
                )
                found.lacks(what, "Check it in the policy.", ("policy", *path))


def _add_weights(found: Findings, fleet: list[Workers]) -> None:
    weights: dict[str, int] = {}
    for each in fleet:
        if each.weights:
            found.add(("policy", "weights"), *each.weights)
            weights = each.weights.value | weights
    for each in fleet if weights else ():
        path = ("pools", each.name, "order")
        if not each.weights and len(each.queues) > 1:
            what = f"The strict order of the queues of {listed([each.name])}: weights apply to every pool of a policy."
            found.lacks(what, "Give its queues weights that are far apart.", path)
        elif each.weights and len({weights[queue] / own for queue, own in each.weights.value.items()}) > 1:
            what = f"The weights of {listed([each.name])}: a queue has one weight in a policy, and has another pool's."
            found.lacks(what, "Set the policy's weights.", path)


def add_workers(found: Findings, fleet: list[Workers]) -> None:
    systems = {each.system: each for each in reversed(fleet) if each.system}
    _leave_queues_to_their_pools(fleet)
    for each in fleet:
        for key, setting in each.pool.items():
            found.add(("pools", each.name, key), *setting)
        for key, what in each.gaps.items():
            found.lacks(what, RECORD, ("pools", each.name, key))
    _add_rules(found, fleet)
    _add_weights(found, fleet)
    for system, each in reversed(systems.items()):
        found.add(("policy", "preset"), system, f"the workers of {listed([each.name])}", Basis.CONFIGURED)
    if len(systems) > 1:
        what = f"Which of {listed(map(str, systems))} runs these jobs. The first in the files stands in."
        found.lacks(what, "Give one system's workers, or --system.", ("policy", "preset"))
    if systems:
        what = "Each task's retries, time limits and acknowledgement, which are in its code. The defaults stand in."
        found.lacks(what, RECORD, ("policy", "retry"))
