"""Deployments and StatefulSets that run workers, with the objects that scale them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from engine.importing.configs import sidekiq_yml
from engine.importing.configs.autoscalers import Scaler, hpa, scaled_object
from engine.importing.configs.command_lines import CommandLine, run_together, worker_commands
from engine.importing.configs.documents import Node, as_name
from engine.importing.configs.environment import Environment, environment_of
from engine.importing.configs.sidekiq_yml import SidekiqFile, sidekiq_workers
from engine.importing.configs.workers import RECORD, Setting, Workers, celery_workers, rq_workers
from engine.importing.facts import Basis, Findings
from engine.importing.pool_matching import listed

GRACE = 30
_COUNTS_OF_PODS = ("min", "max", "step_up", "step_down")
WORKLOADS = ("Deployment", "StatefulSet", "Rollout", "DeploymentConfig")
_WORKER = re.compile(r"worker|sidekiq|celery|consumer")
_NO_WORKER = re.compile(r"beat|flower|exporter|schedul|dashboard|monitor|redis|rabbit|cron|\bweb\b|\bui\b")
_SERVER = re.compile(
    r"\b(gunicorn|uvicorn|uwsgi|daphne|puma|nginx|runserver|beat|flower|rqscheduler|rails s(erver)?)\b"
)


def _objects(document: Node, kind: str = "") -> Iterator[tuple[str, Node]]:
    kind = document["kind"].text or kind
    if kind.endswith("List"):
        for item in (item for item in document["items"].rows if not item["kind"].text.endswith("List")):
            yield from _objects(item, kind.removesuffix("List"))
    else:
        yield kind, document.named(f"{kind} {_name(document)}")


def _name(node: Node) -> str:
    return as_name(node["metadata"]["name"].text) or "unnamed"


def _namespace(node: Node) -> str:
    return as_name(node["metadata"]["namespace"].text)


def _beside(first: Node, second: Node) -> bool:
    """A manifest with no namespace goes wherever it is applied."""
    return _namespace(first) == _namespace(second) or not (_namespace(first) and _namespace(second))


@dataclass
class _Container:
    node: Node
    environment: Environment
    line: CommandLine | None


class Cluster:
    def __init__(self, documents: list[Node], files: list[SidekiqFile], found: Findings) -> None:
        self.files, self.found, self.used_files = files, found, set[SidekiqFile]()
        # An object that is given twice counts once, as the later one.
        objects = {(kind, _namespace(node), _name(node)): node for each in documents for kind, node in _objects(each)}
        self.workloads = [(kind, node) for (kind, _, _), node in objects.items() if kind in WORKLOADS]
        self.config_maps = [node for (kind, _, _), node in objects.items() if kind == "ConfigMap"]
        self._maps_in: dict[str, dict[str, Node]] = {}
        self.scalers: dict[tuple[str, str], list[Node]] = {}
        # KEDA's come first: the HPA beside one is its own.
        for wanted in ("ScaledObject", "HorizontalPodAutoscaler"):
            for node in (node for (kind, _, _), node in objects.items() if kind == wanted):
                target = node["spec"]["scaleTargetRef"]
                name = as_name(target["name"].text or target["deploymentName"].text)
                if not name:
                    raise target["name"].error("is required")
                key = target["kind"].text or "Deployment", name
                self.scalers.setdefault(key, []).append(node)
        for node in (node for (kind, _, _), node in objects.items() if kind == "ScaledJob"):
            found.lacks(f"The pods of {node}: a ScaledJob is not read.", "Add a pool for them to scenario.pools.")

    def fleet(self) -> list[Workers]:
        fleet, names = list[Workers](), Counter(_name(node) for _, node in self.workloads)
        namesakes: dict[str, list[tuple[Node, Workers]]] = {}
        for kind, node in self.workloads:
            name = _name(node) if names[_name(node)] == 1 else f"{_namespace(node)}/{_name(node)}"
            scalers = [each for each in self.scalers.get((kind, _name(node)), ()) if _beside(each, node)]
            own = self._of_workload(name[-100:], node, _scaler(scalers[0]) if scalers else None)
            _check_one_environment(node, own, namesakes.setdefault(_name(node), []))
            namesakes[_name(node)] += [(node, each) for each in own]
            fleet += own
        for (_, name), (node, *_) in self.scalers.items():
            if name in names or "target" not in (scaler := _scaler(node)).keys:
                continue
            if self.workloads:
                what = f"What {node} scales: its target {listed([name])} is in none of the files. It is left out."
                self.found.lacks(what, "Give that Deployment too.")
            else:
                fleet += self._of_workload(name[-100:], Node({"metadata": {"name": name}}, node.file), scaler)
        return fleet

    def _maps(self, workload: Node) -> dict[str, Node]:
        if (namespace := _namespace(workload)) not in self._maps_in:
            self._maps_in[namespace] = {_name(n): n["data"] for n in self.config_maps if _beside(n, workload)}
        return self._maps_in[namespace]

    def _containers(self, workload: Node, scaler: Scaler | None) -> list[_Container]:
        """Those that run workers. An image's own command is not in the manifest, so names and scalers tell too."""
        containers, commands = list[_Container](), []
        for node in workload["spec"]["template"]["spec"]["containers"].rows:
            environment = environment_of(node, self._maps(workload))
            commands.append(words := [word.text for word in (*node["command"].rows, *node["args"].rows)])
            lines = worker_commands(words, environment)
            if any(line != lines[0] for line in lines) and not run_together(words):
                what = f"Which of the {len(lines)} worker commands in {node} runs. The first stands in."
                self.found.lacks(what, RECORD)
            lines = lines if run_together(words) else lines[:1]
            containers += [_Container(node, environment, each) for each in lines or (None,)]
        if known := [each for each in containers if each.line]:
            return known
        first = containers[0] if containers else _Container(workload["spec"], Environment(), None)
        command = " ".join(commands[0]) if commands else ""
        names = f"{_name(workload)} {first.node['name'].text}"
        by_name = _WORKER.search(f"{names} {command}") and not _NO_WORKER.search(names) and not first.node["ports"]
        if _SERVER.search(command) or not (by_name or (scaler and "target" in scaler.keys)):
            return []
        first.line = CommandLine("sidekiq") if "sidekiq" in names else None
        return [first]

    def _sidekiq_file(self, workload: Node, line: CommandLine) -> SidekiqFile | None:
        wanted = PurePosixPath(line.last("config") or "sidekiq.yml").name.removesuffix(".erb")
        for volume in workload["spec"]["template"]["spec"]["volumes"].rows:
            data = self._maps(workload).get(volume["configMap"]["name"].text)
            if data and sidekiq_yml.looks_like(data[wanted].text):
                return SidekiqFile(data[wanted].text, str(data[wanted]))
        files = [file for file in self.files if file.base_name == wanted]
        if not files and len(self.files) == 1 and wanted == "sidekiq.yml":
            files = self.files
        self.used_files.update(files[:1])
        return files[0] if files else None

    def _of_container(self, name: str, workload: Node, container: _Container) -> list[Workers]:
        line, source = container.line, str(workload)
        if line is None:
            what = f"What {listed([name])} runs: no command of Celery, Sidekiq or RQ is given. It is taken for workers"
            return [Workers(name, gaps={"queues": f"{what} of every queue."})]
        if line.system == "sidekiq":
            return sidekiq_workers(name, self._sidekiq_file(workload, line), line, container.environment, source)
        if line.system == "celery":
            return [celery_workers(name, line, container.environment, source)]
        return [rq_workers(name, line, source)]

    def _of_workload(self, name: str, workload: Node, scaler: Scaler | None) -> list[Workers]:
        containers, fleet = self._containers(workload, scaler), list[Workers]()
        names = Counter[str]()
        for each in containers:
            own = name if len(containers) == 1 else f"{name[-60:]} {each.node['name'].text[:36]}"
            names[own] += 1
            fleet += self._of_container(own + f" {names[own]}" * (names[own] > 1), workload, each)
        if not fleet:
            return []
        size = _replicas(workload, scaler)
        if size.value == 0 and not (scaler and "target" in scaler.keys):
            self.found.lacks(f"{workload} has no replicas, and is left out.", "Add it to scenario.pools if it runs.")
            return []
        for workers in fleet:
            self.found.hosts[workers.name] = [_name(workload)]
            workers.pool["workers"] = size._replace(value=size.value * (workers.processes or 1))
            if not workers.processes:
                workers.gaps["workers"] = f"How many processes a pod of {listed([name])} starts. 1 stands in."
            if scaler and scaler.queues and not workers.queues and workers.system != "sidekiq":
                workers.pool["queues"] = Setting(scaler.queues, f"{scaler.node}, its triggers")
                workers.gaps["queues"] = f"Whether {listed([name])} serves more queues than its scaler watches."
            _set_grace(workload, workers)
        if scaler:
            self._add_scaler(scaler, fleet)
        return fleet

    def _add_scaler(self, scaler: Scaler, fleet: list[Workers]) -> None:
        workers = max(fleet, key=lambda each: len(set(each.queues) & set(scaler.queues)))
        if "target" not in scaler.keys:
            follows = " and ".join(dict.fromkeys(each.what for each in scaler.metrics)) or "no trigger"
            self.found.lacks(
                f"How {scaler.node} scales: it follows {follows}, and the model only a backlog or its age. "
                f"The pool keeps one size, where the real one has {scaler.keys['min'].value} to "
                f"{scaler.keys['max'].value} pods.",
                "Vary the pool's workers over that range, or add an `autoscale` that behaves like it.",
                ("autoscale", workers.name),
            )
            return
        keys, doubts = dict(scaler.keys), list(scaler.doubts)
        if (processes := workers.processes) > 1:
            scaled = {key: each.value * processes for key, each in keys.items() if key in _COUNTS_OF_PODS}
            scaled |= {"target": keys["target"].value / processes} if keys["signal"].value != "age" else {}
            keys |= {key: keys[key]._replace(value=value) for key, value in scaled.items()}
        for key, setting in keys.items():
            self.found.add(("autoscale", workers.name, key), *setting)
        if scaler.queues and (unwatched := [queue for queue in workers.queues if queue not in scaler.queues]):
            doubts.append(f"it does not watch {listed(unwatched)}, but here it sees all the pool's queues")
        if others := [each.name for each in fleet if each is not workers]:
            doubts.append(f"it also scales {listed(others)}, which keeps one size here")
        if doubts:
            what = f"{scaler.node} is only approximated: {'; '.join(doubts[:10])}."
            self.found.lacks(what, "Check the policy's `autoscale`.", ("autoscale", workers.name, "like"))
        what = f"How long a new pod of {listed([workers.name])} takes to start work. It starts at once here."
        self.found.lacks(what, "Set `startup` in the policy's `autoscale`.", ("autoscale", workers.name, "startup"))

    def unused_files(self, fleet: list[Workers]) -> list[Workers]:
        """Each sidekiq.yml is a pool of its own, unless the Deployments say which processes there are."""
        unused, more = [file for file in self.files if file not in self.used_files], list[Workers]()
        if any(each.system == "sidekiq" for each in fleet):
            for file in unused:
                self.found.lacks(
                    f"Which workers read {file.name}: no Deployment's -C names it. It is left out.", RECORD
                )
            return []
        for number, file in enumerate(unused):
            name = file.base_name.partition(".")[0][:60] if len(unused) > 1 else "sidekiq"
            name += f" {number + 1}" * any(each.name == name for each in (*fleet, *more))
            more += sidekiq_workers(name or "sidekiq", file, CommandLine("sidekiq"), Environment(), file.name)
        return more


def _check_one_environment(workload: Node, fleet: list[Workers], namesakes: list[tuple[Node, Workers]]) -> None:
    """Staging's workers must not be added to production's."""
    for other, workers in namesakes:
        shares = any(not (each.queues and workers.queues) or set(each.queues) & set(workers.queues) for each in fleet)
        if shares and not _beside(workload, other):
            namespaces = listed([_namespace(other), _namespace(workload)])
            raise workload.error(f"it serves the same queues in the namespaces {namespaces}; give one, with kubectl -n")


def _set_grace(workload: Node, workers: Workers) -> None:
    given = workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    grace = Setting(given.whole(), str(given)) if given else Setting(GRACE, "Kubernetes' default grace period")
    own = workers.pool.get("grace")  # How long the process itself waits for its jobs.
    if own and own.value < grace.value:
        return
    if own:  # Killed before it hands its jobs back.
        workers.rules["delivery", "on", "deploy"] = grace._replace(value="crash")
    workers.pool["grace"] = grace


def _scaler(node: Node) -> Scaler:
    return scaled_object(node) if node.path.startswith("ScaledObject") else hpa(node)


def _replicas(workload: Node, scaler: Scaler | None) -> Setting:
    given = workload["spec"]["replicas"]
    size = Setting(given.whole(), str(given)) if given else Setting(1, f"{workload}: the default of replicas")
    if scaler is None:
        return size
    if scaler.size:
        return scaler.size
    least, most = scaler.keys["min"], scaler.keys["max"]
    size = least if size.value < least.value else most if size.value > most.value else size
    return size if given or "target" in scaler.keys else size._replace(basis=Basis.ASSUMED)
