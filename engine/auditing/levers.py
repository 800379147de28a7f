"""The settings that might help against a fault, each with its values from the smallest change to the largest."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from engine.auditing.catalogue import active_types
from engine.auditing.faults import Fault, time_limits
from engine.auditing.peak import Peak
from engine.auditing.probing import Trial
from engine.auditing.setups import Changes, Path, Setup
from engine.export import TARGETS, export
from engine.export.candidates import Candidate
from engine.export.document import Document
from engine.planning.retry_waits import retry_waits
from engine.spec.errors import SpecError
from engine.spec.policy import QueueRules

ROUND_TIMES = (
    *(0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1200, 1800, 2700),
    *(3600, 5400, 7200, 10_800, 14_400, 21_600, 43_200, 86_400),
)
MOST_ATTEMPTS, LONGEST_WAIT = 100, 600
MOST_GROWTH = 8  # Times the workers, for a fault that passes.
SAFE_TIMEOUT, LAX_TIMEOUT = 2, 20  # Times the longest usual job.
Keys = dict[str, Any]  # Of a queue's rules, such as "retry.base".


@dataclass(frozen=True)
class Lever:
    """Levers of one name are pulled together, as the workers of several pools must be."""

    name: str
    values: Sequence[Any]
    changes: Callable[[Any], Changes]

    def at(self, step: float) -> Changes:
        """Step 0 leaves it as it is."""
        return self.changes(self.values[int(step) - 1]) if step else {}


def system_of(setup: Setup) -> str | None:
    """The target of its exports, if there is one."""
    system = Candidate("", setup.policy).system
    return system if system in TARGETS else None


def export_of(setup: Setup, today: Setup) -> Document | None:
    if not (system := system_of(today)):
        return None
    old = Candidate(today.policy.name, today.policy, today.cell)
    return export(Candidate("the remedy", setup.policy, setup.cell), system, old)


def _read(rules: QueueRules, key: str) -> Any:
    return attrgetter(key)(rules)


def _times(low: float, high: float) -> list[float]:
    return [each for each in ROUND_TIMES if low < each <= high]


def busy_workers(peak: Peak, setup: Setup, pool: str) -> float:
    """If it alone ran every job that it can get, once."""
    work = sum(map(peak.work, sorted(setup.served_by(pool))))
    return work / setup.pools[pool].speed / setup.pools[pool].concurrency


def workers_lever(setup: Setup, pool: str, fewest: int, most: int) -> Lever:
    return Lever("workers", range(fewest, max(most, fewest) + 1), partial(setup.resized, pool))


class Levers:
    """In order of preference: those that cost nothing come first."""

    def __init__(self, peak: Peak, setup: Setup, fault: Fault, trial: Trial) -> None:
        self._peak, self._setup, self._fault, self._trial = peak, setup, fault, trial
        self._pools = list(dict.fromkeys(pool for name in fault.types for pool in setup.pools_of(name)))
        self._kills = fault.kind in ("crash", "poison", "deploy", "scale_down") or "deploy" in fault.kind
        # A worker that dies takes every job that it has with it, of whatever type.
        sharing = [name for name in active_types(peak) if not set(self._pools).isdisjoint(setup.pools_of(name))]
        self._types = tuple(sharing) if self._kills and "+" not in fault.kind else fault.types
        self._rules = [*map(setup.rules, self._types)]
        self._longest = max(map(peak.longest, self._types))
        self._slowed = {"slowdown": trial.size * self._longest, "long_job": trial.size}.get(fault.family, self._longest)

    def __iter__(self) -> Iterator[Lever]:
        trial = self._trial
        found = [
            *(self._against_repeats() if trial.has("duplicates", "stopped") else ()),
            *(self._against_loss() if trial.has("lost") else ()),
            *(self._against_delay() if trial.has("requirement", "backlog", "stopped", "lost") else ()),
        ]
        return (each for each in found if each and each.values)

    def _setting(
        self,
        name: str,
        values: Sequence[Any],
        keys: Callable[[Any], Keys],
        helps: Callable[[QueueRules, Any], object],
        is_common: bool = False,
        own: Callable[[QueueRules, Any], Keys] = lambda rules, value: {},
    ) -> Lever | None:
        """At the widest place where it reaches the job types that it `helps`, and the queue system has the setting.

        `own` gives the keys whose values follow a job type's present ones.
        Of a system that has no export, it is known only that it has the `is_common` settings.
        """
        setup, types = self._setup, self._types
        values = [value for value in values if any(helps(rules, value) for rules in self._rules)]
        if not values or (setup.policy.preset and not system_of(setup) and not is_common):
            return None

        def changes(place: Callable[[str], Path], value: Any) -> Changes:
            return {
                (*place(each), *key.split(".")): new
                for each in types
                if helps(rules := setup.rules(each), value)
                for key, new in (keys(value) | own(rules, value)).items()
            }

        places: list[Callable[[str], Path]] = [lambda each: ("types", each), lambda each: ("queues", setup.queue(each))]
        is_all = len(types) == len(setup.resolved.type_names) and len(set(map(repr, self._rules))) == 1
        places.insert(0 if is_all else 2, lambda _: ())
        for place in places:
            if self._can_have(changes(place, values[-1]), keys(values[-1])):
                return Lever(name, values, partial(changes, place))
        return None

    def _can_have(self, changes: Changes, keys: Keys) -> bool:
        setup, changed = self._setup, self._setup.changed(changes)
        try:
            rules = [changed.rules(name) for name in self._types]
        except SpecError:
            return False
        if rules == self._rules and not any(key.startswith("breaker") for key in keys):
            return False
        document = export_of(changed, setup)
        return document is None or (bool(document.changes) and not document.gaps)

    def _switch(self, name: str, keys: Keys, helps: Callable[[QueueRules], object]) -> Lever | None:
        return self._setting(name, [True], lambda _: keys, lambda rules, _: helps(rules))

    def _raised(self, name: str, key: str, values: Sequence[Any], is_common: bool = False) -> Lever | None:
        def helps(rules: QueueRules, value: float) -> bool:
            return isinstance(old := _read(rules, key), int | float) and old < value

        return self._setting(name, values, lambda value: {key: value}, helps, is_common)

    def _against_loss(self) -> Iterator[Lever | None]:
        family, why = self._fault.family, self._trial.outcome.why_lost
        if family == "scale_down" or "deploy" in self._fault.kind:
            yield from self._for_shutdowns()
        if self._kills or "worker" in why:
            yield self._late_ack()
            requeue = {"delivery.on.crash": "requeue"}
            yield self._switch("requeue", requeue, lambda rules: rules.delivery.on.crash in ("dead", "abandon"))
            yield self._raised("redeliveries", "delivery.max_redeliveries", range(1, 11))
        yield from self._longer_timeouts() if "timeouts" in why or "unfinished" in why else ()
        yield from self._against_repeats() if "leases" in why else ()
        yield self._switch("retry timeouts", {"delivery.on.timeout": "retry"}, lambda rules: rules.has_hard_timeout)
        yield self._switch(
            "retry errors", {"delivery.on.error": "retry"}, lambda rules: rules.delivery.on.error == "dead"
        )
        yield from self._retries()
        yield self._raised("ttl", "limits.ttl", ROUND_TIMES)
        yield self._raised("queue bound", "limits.max_queue", [k * 10**n for n in range(1, 7) for k in (1, 2, 5)])

    def _longer_timeouts(self) -> Iterator[Lever | None]:
        """The longest can do harm of its own, by leaving the slots to jobs that hang."""
        for name, most in (("longer timeout", 2 * self._slowed), ("long timeout", 4 * max(self._slowed, 60))):
            yield self._raised(name, "timeout", _times(0, most), is_common=True)

    def _late_ack(self) -> Lever | None:
        """Celery then counts a running job against the prefetch, so the same multiplier is one less here."""
        late, prefetch = {"delivery.ack": "late"}, self._rules[0].delivery.prefetch
        is_whole_app = system_of(self._setup) == "celery" and len(self._types) == len(self._peak.rates)
        keys = late | {"delivery.prefetch": prefetch - 1} if is_whole_app and prefetch else late
        return self._switch("late ack", keys, lambda rules: rules.delivery.ack == "early")

    def _retries(self) -> Iterator[Lever | None]:
        attempts = [rules.retry.max_attempts for rules in self._rules]
        fewest = min((each for each in attempts if isinstance(each, int)), default=MOST_ATTEMPTS)
        # With a growing wait, a few more attempts are a long time, and many more are never.
        most = min(fewest + 25, MOST_ATTEMPTS) if self._rules[0].retry.curve != "fixed" else MOST_ATTEMPTS
        if all(rules.delivery.on.error == "lease" or sum(retry_waits(rules)) for rules in self._rules):
            yield self._raised("attempts", "retry.max_attempts", range(fewest + 1, most + 1), is_common=True)
        backoff = {"retry.curve": "exponential", "retry.cap": LONGEST_WAIT}

        def own(rules: QueueRules, count: int) -> Keys:
            """No job type gets fewer attempts, or a longer first wait, because another needs a backoff."""
            retry = rules.retry
            base = 1 if retry.max_attempts == 1 else max(1, round(min(retry.base, 60)))
            return {"retry.base": base, "retry.max_attempts": max(count, int(retry.max_attempts))}

        def helps(rules: QueueRules, _: int) -> bool:
            return rules.delivery.on.error == "retry" and rules.retry.max_attempts != "unlimited"

        counts = range(max(fewest, 2), 31)
        yield self._setting("backoff", counts, lambda _: backoff, helps, True, own)

    def _for_shutdowns(self) -> Iterator[Lever]:
        setup = self._setup

        def changes(pool: str, grace: float) -> Changes:
            scaler = setup.scaler(pool)
            paths = [setup.pool_path(pool), *([setup.scaler_path(pool)] if scaler and scaler.grace is not None else ())]
            return {(*path, "grace"): grace for path in paths}

        for pool in self._pools:
            yield Lever("grace", _times(setup.grace(pool), 3 * self._longest), partial(changes, pool))

    def _against_repeats(self) -> Iterator[Lever | None]:
        needed = max(self._slowed, self._trial.size if self._fault.unit == "seconds" else 0)
        longest = max([needed, *time_limits(self._setup, self._types)])
        yield self._raised("longer lease", "delivery.lease", _times(0, 8 * longest), is_common=True)
        leases = [rules.delivery.lease for rules in self._rules if isinstance(rules.delivery.lease, int | float)]
        beat = {"delivery.heartbeat": float(f"{min(leases, default=3) / 3:.2g}")}
        yield self._switch("heartbeat", beat, lambda rules: rules.delivery.lease and not rules.delivery.heartbeat)

    def _against_delay(self) -> Iterator[Lever | None]:
        family, setup = self._fault.family, self._setup
        if family == "noisy_key":
            yield self._switch("fair keys", {"order": "fair_keys"}, lambda rules: rules.order == "fifo")
        if family in ("hang", "poison", "slowdown") or any(self._peak.job_type(each).hang_rate for each in self._types):
            values = _times(SAFE_TIMEOUT * self._longest, max(LAX_TIMEOUT * self._longest, 60))[::-1]
            soft = {"delivery.on.timeout": "retry"} if setup.policy.preset == "celery" else {}

            def is_shorter(rules: QueueRules, value: float) -> bool:
                return (rules.timeout or math.inf) > value

            yield self._setting("timeout", values, lambda value: {"timeout": value} | soft, is_shorter)
        if family == "poison":
            yield from self._against_poison()
        if family in ("crash", "deploy", "poison"):
            values = _times(3 * self._longest, math.inf)[::-1]

            def is_sooner(rules: QueueRules, value: float) -> bool:
                return isinstance(rules.delivery.lease, int | float) and rules.delivery.lease > value

            yield self._setting("shorter lease", values, lambda value: {"delivery.lease": value}, is_sooner, True)
        if self._fault.passes and not self._trial.has("lost"):
            yield self._switch("no prefetch", {"delivery.prefetch": 0}, lambda rules: rules.delivery.prefetch)
        yield from self._sparing_dependencies()
        size = self._trial.size
        if family == "poison" or (self._kills and self._trial.has("lost")):
            return  # Idle workers would only put off the harm, or make it less likely that a job is hit.
        near = {self._fault.target, *self._pools}
        for pool in (each for each in setup.sized_pools if family != "lost_workers" or each in near):
            had = setup.most_workers(pool)
            for_load = 4 * max(had, busy_workers(self._peak, setup, pool)) * size + 2
            most = {"load": for_load, "lost_workers": 2 * had + size}.get(family, MOST_GROWTH * had)
            yield workers_lever(setup, pool, had + 1, math.ceil(most))
        for pool in self._pools if self._fault.passes else ():
            if scaler := setup.scaler(pool):  # It may come too late, whatever its `max`.
                counts = range(scaler.min + 1, MOST_GROWTH * setup.most_workers(pool) + 1)
                yield Lever("standing workers", counts, partial(_with_floor, setup, pool))

    def _against_poison(self) -> Iterator[Lever | None]:
        for name, key, values in (
            ("fewer redeliveries", "delivery.max_redeliveries", (10, 5, 3, 2, 1)),
            ("fewer attempts", "retry.max_attempts", (25, 10, 5)),
        ):

            def helps(rules: QueueRules, _: int, key: str = key) -> bool:
                return bool(_read(rules, key) == "unlimited")

            yield self._setting(name, values, partial(lambda key, value: {key: value}, key), helps)

    def _sparing_dependencies(self) -> Iterator[Lever | None]:
        """Fewer calls at once end a retry storm."""
        setup, scenario = self._setup, self._setup.resolved.scenario
        called = {self._peak.job_type(name).dependency for name in self._types}
        if capacity := min((d.capacity for d in scenario.dependencies if d.name in called and d.capacity), default=0):
            limit = {"limits.concurrency": capacity, "limits.per": "fleet"}
            yield self._switch("concurrency limit", limit, lambda rules: not rules.limits.concurrency)
            yield from () if self._trial.has("lost") else self._longer_timeouts()
            workers = sum(map(setup.most_workers, self._pools))
            for pool in self._pools:
                counts = range(setup.pools[pool].concurrency - 1, max(capacity // max(workers, 1), 1) - 1, -1)
                yield Lever("fewer slots", counts, partial(_with_key, (*setup.pool_path(pool), "concurrency")))
        if self._fault.family in ("outage", "hang", "slowdown") and not (setup.policy.preset or setup.policy.breaker):
            yield Lever("breaker", ["hold"], partial(_with_key, ("breaker", "when_open")))


def _with_floor(setup: Setup, pool: str, workers: int) -> Changes:
    path = setup.scaler_path(pool)
    return {(*path, "min"): workers} | ({(*path, "max"): workers} if workers > setup.most_workers(pool) else {})


def _with_key(path: Path, value: Any) -> Changes:
    return {path: value}
