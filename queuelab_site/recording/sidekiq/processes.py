"""Sidekiq's processes, as their heartbeats describe them."""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

from queuelab_site.recording.redis_recorder import json_of

BEAT_SECONDS = 10  # 5 before Sidekiq 7.
SILENT_SECONDS = 35  # After this long with no heartbeat, it has crashed.
BEAT_SLACK = 0.25  # A heartbeat's list of jobs is this fresh.
_MAX_BEATS = 100


def _weights(value: Any) -> dict[str, int]:
    return {name: each for name, each in value.items() if type(each) is int} if isinstance(value, dict) else {}


def _capsules(info: dict[str, Any]) -> list[dict[str, Any]]:
    """Weights of 0 mean strict order. Sidekiq 6 gives no weights, and 7 only the sum of its capsules' threads."""
    match info:
        case {"capsules": dict(capsules)} if all(isinstance(each, dict) for each in capsules.values()):
            found = [(_weights(each.get("weights")), each.get("concurrency")) for each in capsules.values()]
        case {"weights": [*weights]} if weights and all(isinstance(each, dict) for each in weights):
            found = [(_weights(each), info.get("concurrency") if len(weights) == 1 else None) for each in weights]
        case {"queues": [*queues]} if queues:
            return [{"queues": list(map(str, queues)), "concurrency": info.get("concurrency")}]
        case _:
            return []
    return [{"queues": list(each), "weights": each, "concurrency": threads} for each, threads in found if each]


@dataclass(eq=False)
class Process:
    identity: str
    number: int
    first_seen: float
    capsules: list[dict[str, Any]] = field(default_factory=list)
    queue_sets: list[frozenset[str]] = field(default_factory=list)
    version: str | None = None
    host: bytes | None = None  # Its address as Redis sees it. It is never written.
    is_quiet: bool = False
    beats: list[float] = field(default_factory=list)
    exited: float = math.inf

    def describe(self, source: bytes) -> None:
        info = json_of(source, dict)
        self.capsules, self.version = _capsules(info), str(info.get("version", "6"))
        self.queue_sets = [frozenset(each["queues"]) for each in self.capsules]

    def beat(self, now: float, host: bytes) -> None:
        self.beats = [*self.beats[-_MAX_BEATS:], now]
        self.host = host

    @property
    def last_seen(self) -> float:
        return self.beats[-1] if self.beats else self.first_seen

    def has_crashed(self, now: float) -> bool:
        return self.exited == math.inf and now - self.last_seen > SILENT_SECONDS

    def gone(self, now: float) -> float:
        """A time by which it was gone."""
        return self.last_seen + BEAT_SECONDS + 1 if self.has_crashed(now) else self.exited

    def rules_out(self, last_seen_running: float, now: float) -> float:
        """When a job that no later heartbeat lists was surely over."""
        after = bisect.bisect(self.beats, last_seen_running + 2 * BEAT_SLACK)
        return self.beats[after] + BEAT_SLACK if after < len(self.beats) else self.gone(now)

    def hostname(self, queues: frozenset[str]) -> str:
        """Each capsule has threads of its own, so it counts as a worker."""
        is_whole = len(self.capsules) < 2 or queues not in self.queue_sets
        return self.identity if is_whole else f"{self.identity}/{self.queue_sets.index(queues) + 1}"

    def workers(self) -> list[dict[str, Any]]:
        named = zip(self.capsules, self.queue_sets, strict=True)
        return [{"name": self.hostname(queues), "version": self.version, **each} for each, queues in named]
