"""The default settings of real queue systems, as data in a policy's own keys. Each has a TOML file here."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

# Stored experiments refer to these names, so none may ever be removed.
PresetName = Literal[
    "celery",
    "sidekiq",
    "bullmq",
    "rq",
    "dramatiq",
    "temporal",
    "river",
    "oban",
    "laravel",
    "hangfire",
    "sqs",
    "sqs-lambda",
    "kafka",
    "rabbitmq-quorum",
    "pubsub",
    "solid-queue",
    "pg-boss",
]
NAMES: tuple[PresetName, ...] = get_args(PresetName)


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    version: str
    summary: str
    sources: list[str]
    approximations: list[str]
    settings: dict[str, Any]
    terms: dict[str, str]  # What the system itself calls a key of a policy or of a pool.
    runs_one_job: bool = False  # A worker has no concurrency to set.
    run_against: str | None = None  # The release that the conformance suite drives.

    @property
    def evidence(self) -> str:
        return f"Run against {self.run_against}." if self.run_against else "Read from its sources, not run."


@cache
def preset(name: PresetName) -> Preset:
    return Preset(name, **tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")))
