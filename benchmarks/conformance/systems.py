"""The real systems: where each comes from, how it is started, and the settings that the cases change."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import engine
from benchmarks.conformance.cases import Case
from benchmarks.conformance.installing import Registry
from engine.export import TARGETS, Export

Data = dict[str, Any]
APPS = Path(__file__).with_name("apps")
MODULES = "benchmarks.conformance.apps"
REPLICATIONS = 100


class Setting(NamedTuple):
    policy: Data  # Over the system's preset.
    native: Data = {}  # The same in the system's own terms, where it has no export.


@dataclass(frozen=True)
class System:
    name: str  # Also its preset's.
    title: str
    packages: dict[Registry, tuple[str, ...]]
    programs: tuple[str, ...]  # What the machine itself must have.
    broker: Literal["redis", "postgres", "rabbitmq"]
    producer: tuple[str, ...]
    worker: tuple[str, ...]  # Before the options that its export gives. "{concurrency}" is filled in.
    settings: dict[str, Setting]
    always: Setting = field(default=Setting({}))
    has_one_slot: bool = False  # A worker of the case is then as many processes as it has slots.
    keeps_grace: bool = False  # It is told a deploy's grace and ends its jobs itself, so SIGKILL comes later.

    def can_run(self, case: Case) -> bool:
        return self.settings.keys() >= set(case.needs)

    def processes(self, case: Case) -> int:
        return case.concurrency if self.has_one_slot else 1

    def setting(self, case: Case) -> Setting:
        policy, native = self.always
        for name in case.needs:
            policy, native = policy | self.settings[name].policy, native | self.settings[name].native
        return Setting(policy, native)

    def experiment(self, case: Case, overhead: float = 0) -> engine.Experiment:
        policy = {"preset": self.name} | self.setting(case).policy
        scenario = case.scenario(self.processes(case), overhead)
        return engine.parse(
            engine.Experiment, {"replications": REPLICATIONS, "scenario": scenario, "policies": [policy]}
        )

    def export(self, case: Case) -> Export | None:
        if self.name not in TARGETS:
            return None
        setup = engine.plan(self.experiment(case)).cells[0].setup
        return Export(setup.policy, TARGETS[self.name], setup, only_decided=True)


def _module(name: str, *arguments: str) -> tuple[str, ...]:
    return ("python", "-m", f"{MODULES}.{name}", *arguments)


def _script(program: str, name: str, *arguments: str) -> tuple[str, ...]:
    return (program, str(APPS / name), *arguments)


_DEFAULTS = Setting({})
_DOUBLING = {"max_attempts": 4, "curve": "exponential", "base": 2}
_REDIS_CLIENT = "redis==8.2.1"

_ALL = [
    System(
        "celery",
        "Celery 5.7",
        {"pypi": ("celery==5.7.0", "kombu==5.7.0", "packaging", _REDIS_CLIENT)},
        ("redis-server",),
        "redis",
        _module("celery_app"),
        ("python", "-m", "celery", "-A", f"{MODULES}.celery_app", "worker", "--without-mingle", "--without-gossip"),
        {
            "retries": Setting({"retry": _DOUBLING | {"cap": 600}}),
            "recovery": Setting({"delivery": {"lease": 40, "sweep": 10}}),
            "no prefetch": Setting({"delivery": {"ack": "late", "prefetch": 0}}),
            "rate limit": Setting({"limits": {"rate": "30/min"}}),
            "fast rate limit": Setting({"limits": {"rate": 4}}),
            "chain": _DEFAULTS,
            "time limit": Setting({"timeout": 4}),
            "short lease": Setting({"delivery": {"lease": 4, "sweep": 0.1}}),
        },
    ),
    System(
        "rq",
        "RQ 3.1",
        {"pypi": ("rq==3.1.0", _REDIS_CLIENT)},
        ("redis-server",),
        "redis",
        _module("rq_app"),
        _module("rq_app", "work"),
        {
            "retries": Setting({"retry": _DOUBLING}, {"retry": {"max": 3, "interval": [2, 4, 8]}}),
            # An idle worker looks up from Redis 15 s before its `worker_ttl` ends.
            "recovery": Setting(
                {"retry": {"max_attempts": 2}, "delivery": {"sweep": 1}},
                {"retry": {"max": 1}, "worker": {"maintenance_interval": 1, "worker_ttl": 16}},
            ),
            "chain": _DEFAULTS,
        },
        has_one_slot=True,
    ),
    System(
        "dramatiq",
        "Dramatiq 2.2",
        {"pypi": ("dramatiq==2.2.1", _REDIS_CLIENT)},
        ("redis-server",),
        "redis",
        _module("dramatiq_app"),
        ("python", "-m", "dramatiq", f"{MODULES}.dramatiq_app", "--processes=1", "--threads={concurrency}"),
        {
            "retries": Setting({"retry": _DOUBLING}, {"actor": {"max_retries": 3, "min_backoff": 2000}}),
            "recovery": Setting({"delivery": {"sweep": 0.75}}, {"broker": {"maintenance_chance": 1_000_000}}),
            "chain": _DEFAULTS,
        },
    ),
    System(
        "bullmq",
        "BullMQ 6.9",
        {"npm": ("bullmq@6.9.0", "ioredis@6.2.0")},
        ("redis-server", "node", "npm"),
        "redis",
        _script("node", "bullmq.mjs"),
        _script("node", "bullmq.mjs", "work"),
        {
            "retries": Setting({"retry": _DOUBLING}),
            "recovery": _DEFAULTS,
            "rate limit": Setting({"limits": {"rate": 1}}),
            "chain": _DEFAULTS,
        },
    ),
    System(
        "pg-boss",
        "pg-boss 10.4",
        {"npm": ("pg-boss@10.4.2",)},
        ("psql", "node", "npm"),
        "postgres",
        _script("node", "pg-boss.mjs"),
        _script("node", "pg-boss.mjs", "work"),
        {
            "retries": Setting(
                {"retry": _DOUBLING | {"jitter": {"high": 2}}},
                {"job": {"retryLimit": 3, "retryDelay": 2, "retryBackoff": True}},
            ),
            "recovery": Setting(
                {"timeout": 40, "delivery": {"lease": 40, "sweep": 10}},
                {"job": {"expireInSeconds": 40}, "boss": {"maintenanceIntervalSeconds": 10}},
            ),
        },
        keeps_grace=True,
    ),
    System(
        "sidekiq",
        "Sidekiq 6.4",
        {"debian": ("ruby-sidekiq",)},
        ("redis-server", "ruby", "apt-get"),
        "redis",
        _script("ruby", "sidekiq.rb"),
        ("sidekiq", "-r", str(APPS / "sidekiq.rb")),
        {
            "retries": Setting({"retry": {"max_attempts": 4, "curve": "fixed", "base": 2, "offset": 0}}),
            "recovery": _DEFAULTS,
        },
        keeps_grace=True,
    ),
    System(
        "rabbitmq-quorum",
        "RabbitMQ 3.10",
        {"pypi": ("pika==1.5.2",), "debian": ("rabbitmq-server",)},
        ("apt-get",),
        "rabbitmq",
        _module("rabbitmq_app"),
        _module("rabbitmq_app", "work"),
        {
            "retries": Setting({"retry": {"max_attempts": 4}}, {"queue": {"x-delivery-limit": 3}}),
            "recovery": _DEFAULTS,
            "no prefetch": Setting({"delivery": {"prefetch": 0}}, {"window": 1}),
        },
        always=Setting({"delivery": {"prefetch": 3}}, {"window": 4}),
    ),
]
SYSTEMS = {system.name: system for system in _ALL}
