"""sidekiq.yml, under the flags and the environment of the process that reads it."""

import re
from pathlib import PurePosixPath
from typing import Any

from engine.importing.configs.command_lines import CommandLine
from engine.importing.configs.documents import Node, Unresolved, as_name, parse_documents
from engine.importing.configs.environment import Environment, is_queue_name
from engine.importing.configs.erb import Template
from engine.importing.configs.workers import Setting, Workers, positive
from engine.importing.facts import PROCESS, Basis
from engine.importing.pool_matching import listed

# Of Sidekiq 7 and 8.
CONCURRENCY, TIMEOUT, POLL_INTERVAL = 5, 25, 5
_TICK_PER_POLL = 7 / POLL_INTERVAL  # As in the preset.
_MAX_MB = 1
_KEYS = {"concurrency", "queues", "capsules", "timeout", "max_retries", "verbose", "scheduler", "schedule", "require"}
_OF_OTHER_SYSTEMS = {"workers": "Solid Queue", "dispatchers": "Solid Queue", "aws": "Shoryuken", "groups": "Shoryuken"}


def looks_like(head: str) -> bool:
    symbols = "|".join(_KEYS)
    return bool(re.search(rf"(?m)^ {{0,4}}(:({symbols})|concurrency|queues|capsules):(\s|$)", head))


def _plain_keys(value: Any) -> Any:
    """Sidekiq takes `:queues:` and `queues:` alike."""
    if isinstance(value, dict):
        return {key.removeprefix(":"): _plain_keys(inner) for key, inner in value.items()}
    return value


class SidekiqFile:
    def __init__(self, text: str, name: str) -> None:
        if len(text) > _MAX_MB * 10**6:
            raise Node(None, name).error(f"the limit for a sidekiq.yml is {_MAX_MB} MB")
        self.name, self.template = name, Template(text)
        self.base_name = PurePosixPath(name.replace("\\", "/")).name.removesuffix(".erb")
        first = next(iter(parse_documents(self.template.text, name)), Node({}, name))
        self.root = first.holding(_plain_keys(first.table))
        blocks = [self.root.table, *(each for each in self.root.table.values() if isinstance(each, dict))]
        for key in (key for key in _OF_OTHER_SYSTEMS if key in self.root.table or key in self.root["production"].table):
            raise self.root.error(f"this looks like the configuration of {_OF_OTHER_SYSTEMS[key]}, which is not read")
        if not any(_KEYS & block.keys() for block in blocks):
            raise self.root.error("it has none of sidekiq.yml's keys, such as :concurrency or :queues")


class _Process:
    def __init__(self, file: SidekiqFile | None, line: CommandLine, environment: Environment, source: str) -> None:
        self.file, self.line, self.environment, self.source = file, line, environment, source
        named = (environment.values.get(name) for name in ("APP_ENV", "RAILS_ENV", "RACK_ENV"))
        self.root = file.root if file else Node({}, source)
        stage = line.last("environment") or next(filter(None, named), "")
        self.block = self.root[stage if is_queue_name(stage) else "production"]
        self.defaulted: list[str] = []

    def key(self, name: str) -> Node:
        return self.block[name] if name in self.block.table else self.root[name]

    def resolved(self, node: Node) -> Node:
        if not (self.file and isinstance(node.value, str)):
            return node
        value, defaulted = self.file.template.resolve(node.value, self.environment)
        self.defaulted += defaulted
        return Node(value, node.file, f"{node.path} (the default of {defaulted[-1]})" if defaulted else node.path)

    def flag(self, name: str) -> Node | None:
        if (text := self.line.last(name)) is None:
            return None
        return Node(positive(text) or Unresolved("its command takes it from a variable"), self.source, f"--{name}")

    def note_defaults(self, workers: Workers, key: str) -> None:
        if self.defaulted and not self.environment.is_complete:
            what = f"Whether {', '.join(dict.fromkeys(self.defaulted))} is set for {listed([workers.name])}."
            workers.gaps.setdefault(key, f"{what} The default in {self.root.file} stands in for its {key}.")
        self.defaulted = []

    def set_concurrency(self, workers: Workers, node: Node) -> None:
        node, threads = self.resolved(node), positive(self.environment.values.get("RAILS_MAX_THREADS"))
        if node.is_known:
            workers.pool["concurrency"] = Setting(node.whole(least=1), str(node))
        elif not node and threads and self.file:
            workers.pool["concurrency"] = Setting(threads, f"{self.source}, RAILS_MAX_THREADS")
        else:
            why = node.value.why if node else "it is not set" if self.file else "no sidekiq.yml was given for it"
            workers.pool["concurrency"] = Setting(threads or CONCURRENCY, "Sidekiq's default", Basis.ASSUMED)
            workers.gaps["concurrency"] = (
                f"The concurrency of {listed([workers.name])}: {why}. {threads or CONCURRENCY} stands in."
            )
        self.note_defaults(workers, "concurrency")

    def queue(self, row: Node) -> tuple[str, int] | None:
        """Its name and its weight, which is 0 if it has none."""
        parts = [self.resolved(part) for part in (row.rows if isinstance(row.value, list) else [row])]
        if not parts or not all(part.is_known for part in parts):
            return None
        name, _, weight = ",".join(part.text for part in parts[:2]).removeprefix(":").partition(",")
        if not is_queue_name(name) or (weight and not weight.strip().isdecimal()):
            return None
        return name, int(positive(weight.strip()) or 0)

    def set_queues(self, workers: Workers, node: Node) -> None:
        if not node and self.file and not self.file.template.writes_lines:
            workers.pool["queues"] = Setting(["default"], f"{self.root.file}: Sidekiq's default")
            return
        if not isinstance(node.value, list) and (text := self.resolved(node).text).startswith("["):
            node = node.holding(parse_documents(text, str(node))[0].value)
        rows = [self.queue(row) for row in (node.rows if isinstance(node.value, list) else [node])]
        if known := dict(filter(None, rows)):
            workers.pool["queues"] = Setting(list(known), str(node))
            if any(known.values()) and len(known) > 1:
                workers.weights = Setting({name: max(weight, 1) for name, weight in known.items()}, str(node))
        if None in rows or (self.file and self.file.template.writes_lines):
            why = "only the running process has them" if node or self.file else "no sidekiq.yml was given for it"
            stand_in = f"It serves {listed(known)} here" if known else "All of them stand in"
            workers.gaps["queues"] = f"All the queues of {listed([workers.name])}: {why}. {stand_in}."
        self.note_defaults(workers, "queues")

    def shared(self, workers: Workers) -> Workers:
        """What is set for the whole process."""
        timeout = self.resolved(self.flag("timeout") or self.key("timeout"))
        source = str(timeout) if timeout.is_known else "Sidekiq's timeout"
        workers.pool["grace"] = Setting(timeout.number or TIMEOUT, source)
        if (retries := self.resolved(self.key("max_retries"))).is_known:
            workers.rules["retry", "max_attempts"] = Setting((retries.whole() or 0) + 1, str(retries))
        if seconds := (poll := self.resolved(self.key("average_scheduled_poll_interval"))).number:
            workers.rules["retry", "tick"] = Setting(round(seconds * _TICK_PER_POLL, 3), str(poll))
        for limits in (each for each in map(self.key, ("limits", "process_limits")) if each):
            workers.gaps["limits"] = f"Whether {limits} acts: it needs the gem sidekiq-limit_fetch. It is left out."
        if self.line.program == "sidekiqswarm":
            workers.processes = int(positive(self.environment.values.get("SIDEKIQ_COUNT")) or 0)
        self.defaulted = []
        return workers


def sidekiq_workers(
    name: str, file: SidekiqFile | None, line: CommandLine, environment: Environment, source: str
) -> list[Workers]:
    """One for each capsule. Flags beat the environment's block, which beats the top level."""
    process = _Process(file, line, environment, source)
    concurrency = process.flag("concurrency") or process.key("concurrency")
    queues = Node(line.options["queue"], source, "--queue") if "queue" in line.options else process.key("queues")
    capsules = {"default": (concurrency, queues)}
    capsules |= {key: (each["concurrency"], each["queues"]) for key, each in process.key("capsules").entries}
    fleet = []
    for capsule, (concurrency, queues) in capsules.items():
        workers = process.shared(
            Workers(name if capsule == "default" else as_name(f"{name[:70]} {capsule}"), "sidekiq")
        )
        process.set_concurrency(workers, concurrency)
        process.set_queues(workers, queues)
        if len(capsules) > 1:
            workers.pool[PROCESS] = Setting(name, source)
        fleet.append(workers)
    return fleet
