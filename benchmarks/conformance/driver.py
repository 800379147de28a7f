"""Runs many trials side by side, with the brokers that they need."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.conformance.cases import Case
from benchmarks.conformance.deployment import Stopped
from benchmarks.conformance.installing import install
from benchmarks.conformance.service import Attempt
from benchmarks.conformance.systems import System
from benchmarks.conformance.trial import Trial
from tests.deployment.services import Postgres, RabbitMQ, Redis

ROOT = Path(__file__).parents[2]
# Gives a trial its broker's address, and leaves with it whatever must be stopped afterwards.
Connect = Callable[[ExitStack], str]


class Order(NamedTuple):
    system: System
    case: Case
    repeat: int
    lead: float


def record(orders: Sequence[Order], at_once: int) -> Generator[tuple[Order, list[Attempt]], None, None]:
    """Each order's attempts, as its trial ends. The first failure ends them all."""
    systems = {order.system.name: order.system for order in orders}
    environments = {name: environment_of(system) for name, system in systems.items()}
    stop = threading.Event()
    starting = threading.Lock()  # Starting is what takes processor time, which the running trials must not lack.

    def run(order: Order) -> tuple[Order, list[Attempt]]:
        with Trial(order.system, order.case, environments[order.system.name], stop) as trial:
            with starting:
                if stop.is_set():
                    raise Stopped
                trial.start(brokers[order.system.name](trial))
            return order, trial.run(order.lead)

    with ExitStack() as stack:
        brokers = {name: _broker(system, environments[name], stack) for name, system in systems.items()}
        threads = stack.enter_context(ThreadPoolExecutor(at_once))
        stack.callback(stop.set)
        for ended, trial in enumerate(as_completed([threads.submit(run, order) for order in orders]), 1):
            yield trial.result()
            if ended % 10 == 0:
                print(f"{ended} of {len(orders)} runs have ended.", file=sys.stderr)


def environment_of(system: System) -> dict[str, str]:
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("CELERY_", "DJANGO_"))}
    for registry, packages in system.packages.items():
        for name, paths in install(registry, packages).items():
            # An empty last part keeps Ruby's own places.
            environment[name] = paths + os.pathsep + environment.get(name, "")
    return environment | {"PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore"}


def _broker(system: System, environment: dict[str, str], stack: ExitStack) -> Connect:
    """A trial gets a Redis of its own. The heavier servers are shared, with a database or a queue for each."""
    if system.broker == "postgres":
        postgres = Postgres()
        stack.callback(postgres.close)
        return lambda _: postgres.new_database()
    if system.broker == "rabbitmq":
        # Left to itself, Erlang spins while it waits.
        with patch.dict(os.environ, PATH=environment["PATH"], ERL_FLAGS="+sbwt none +sbwtdcpu none +sbwtdio none"):
            rabbitmq = RabbitMQ()
        stack.callback(rabbitmq.stop)
        return lambda _: rabbitmq.url
    return own_redis


def own_redis(trial: ExitStack) -> str:
    redis = Redis()
    trial.callback(redis.stop)
    return redis.url
