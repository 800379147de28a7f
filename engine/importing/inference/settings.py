"""Checks the settings that other sources gave against the jobs, and gives those that the jobs show to be otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.importing.assembling import Assembled
from engine.importing.facts import Basis, Findings
from engine.importing.inference.backoffs import best_backoff, waits_of
from engine.planning.retry_waits import retry_waits
from engine.spec.parsing import parse
from engine.spec.policy import JobRules, Policy
from engine.spec.retry import Retry
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import MAX_FAILURES_LISTED, OwnAttempts, Places
from engine.units import counted, listed

CURVE_SHOWN_BY = 3  # Retries. A first wait of 2 s fits every curve.


class Told:
    """The policy as the sources other than the jobs have it."""

    def __init__(self, assembled: Assembled) -> None:
        self._policy = parse(Policy, assembled.experiment["policies"][0])
        types = assembled.experiment["scenario"].get("job_types", ())
        self._queues = {each["name"]: each.get("queue", "default") for each in types}
        claims = (claim for each in assembled.origins for claim in (each, *each.overruled))
        self.has_recording = any(claim.basis == "reported" for claim in claims)
        self._keys = {each.key for each in assembled.origins if each.basis not in ("assumed", "inferred")}

    @property
    def has_settings(self) -> bool:
        return any(key.startswith("policy.") and key != "policy.preset" for key in self._keys)

    def rules(self, name: str) -> JobRules:
        return self._policy.rules_for(self._queues.get(name, "default"), name)

    def gives(self, name: str, *keys: str) -> bool:
        places = "policy", f"policy.queues.{self._queues.get(name)}", f"policy.types.{name}"
        return any(f"{place}.{key}" in self._keys for place in places for key in keys)


@dataclass
class Settings:
    """`found` takes the facts. What could not be learnt is told once for all the types."""

    found: Findings
    told: Told
    attempts: OwnAttempts
    waits: dict[str, Sequence[float]] = field(default_factory=dict)  # Of the types whose backoff is known.
    _no_limit: list[str] = field(default_factory=list)
    _no_backoff: list[str] = field(default_factory=list)
    _no_curve: list[str] = field(default_factory=list)

    def _add(self, name: str, values: dict[str, Any], source: str, basis: Basis = Basis.OBSERVED) -> None:
        for key, value in values.items():
            self.found.add(("policy", "types", name, *key.split(".")), value, source, basis)

    def learn(self, name: str, jobs: Places, places: Places, timeout: float | None, usual_wait: float) -> None:
        """From one type's jobs and their attempts."""
        rules = self.told.rules(name)
        if timeout:
            self._learn_timeout(name, places, timeout, rules)
        most = self._learn_limit(name, jobs, rules)
        if most != 1:
            self._learn_backoff(name, places, rules, most, usual_wait)

    def _learn_timeout(self, name: str, places: Places, timeout: float, rules: JobRules) -> None:
        attempts = self.attempts
        cut = places[attempts.outcome[places] == Outcome.TIMEOUT]
        source = f"{counted(len(cut), 'attempt')} that {'was' if len(cut) == 1 else 'were'} cut off"
        if timeout != rules.timeout:
            self._add(name, {"timeout": timeout}, source)
        jobs, most = attempts.job[cut], attempts.counts[attempts.job[places]].max()
        goes_on = attempts.retry[cut] + 1 < attempts.counts[jobs]
        is_given_up = ~goes_on & attempts.trace.failed[jobs] & (attempts.counts[jobs] < most)
        if goes_on.any() and rules.delivery.on.timeout == "dead":
            self._add(name, {"delivery.on.timeout": "retry"}, f"{source}, and retried")
        elif is_given_up.any() and not goes_on.any() and rules.delivery.on.timeout != "dead":
            self._add(name, {"delivery.on.timeout": "dead"}, f"{source}, and not retried")

    def _learn_limit(self, name: str, jobs: Places, rules: JobRules) -> int | str:
        trace, limit = self.attempts.trace, rules.retry.max_attempts
        counts = np.maximum(self.attempts.counts[jobs], trace.failures[jobs])
        most, is_told = int(counts.max()), self.told.gives(name, "retry.max_attempts")
        # One that a hard time limit ended was not given up for its attempts.
        last = self.attempts.outcome[
            np.minimum(self.attempts.firsts[jobs] + self.attempts.counts[jobs], len(self.attempts)) - 1
        ]
        is_cut_off = (last == Outcome.TIMEOUT) & (rules.delivery.on.timeout == "dead") & (most == 1)
        dead = int(np.count_nonzero(trace.failed[jobs] & (counts == most) & ~is_cut_off))
        # A job may also be given up early for an error that is not retried, so one alone does not overrule a setting.
        if dead and (not is_told or most == 1 or (dead > np.count_nonzero(counts == most) / 2 and dead > 2)):
            if most != limit:
                self._add(name, {"retry.max_attempts": most}, f"{counted(dead, 'job')} given up after {most}")
            return most
        if trace.history.pending is not None:  # A job that was to be tried again had an attempt left.
            most = max(most, int((trace.failures[jobs] + trace.history.pending[jobs]).max()))
        if isinstance(limit, int) and limit < most:
            self._add(name, {"retry.max_attempts": most}, f"a job that was allowed {most} attempts")
            limit, is_told = most, False
        if not is_told:
            self._no_limit.append(name)
        return limit

    def _learn_backoff(self, name: str, places: Places, rules: JobRules, most: int | str, usual_wait: float) -> None:
        waits, keys = waits_of(self.attempts, places, usual_wait), None
        retry = rules.retry.model_copy(update={"max_attempts": most})
        if len(waits) and rules.delivery.on.error == "retry" and (keys := best_backoff(waits, retry)):
            reset = {"offset": 0, "cap": "none", "round": "none"}
            values = {key: value for key, value in reset.items() if getattr(retry, key)} | keys
            source = f"the waits of {len(waits):,} {'retry' if len(waits) == 1 else 'retries'}"
            self._add(name, {f"retry.{key}": value for key, value in values.items()}, source)
            if (seen := int(waits.retry.max())) < CURVE_SHOWN_BY:
                self._no_curve.append(f"{name} (after retry {seen})")
            retry = Retry.model_validate(keys | {"max_attempts": most, "tick": retry.tick})
        if len(waits) or self.told.gives(name, "retry.curve", "retry.base", "delivery.on.error"):
            self.waits[name] = retry_waits(rules.model_copy(update={"retry": retry}), MAX_FAILURES_LISTED)
        else:
            self._no_backoff.append(name)

    def learn_retry_queues(self, names: Sequence[str]) -> None:
        trace = self.attempts.trace
        recorded, first = trace.history.attempts, trace.history.queue
        if not (recorded and recorded.queue and first):
            return
        retries = np.flatnonzero((recorded.number > 1) & (recorded.queue.codes != UNKNOWN))
        for kind in np.unique(trace.type[recorded.job[retries]]).tolist():
            own = retries[trace.type[recorded.job[retries]] == kind]
            queue = recorded.queue.names[int(np.bincount(recorded.queue.codes[own]).argmax())]
            if queue != first.names[first.codes[recorded.job[own[0]]]]:
                self._add(names[kind], {"retry.queue": queue}, "the queue that its retries joined")

    def tell_what_lacks(self) -> None:
        remedy = "Give a recording from `queuelab record`, or set it in the policy today."
        if self.told.has_recording:
            remedy = "The recording does not show it. Set it in the policy today."
        if not self.told.has_settings:
            what = "The settings that jobs do not show, such as prefetch and when a job is acknowledged."
            self.found.lacks(f"{what} The defaults stand in, which matters most in a crash or a deploy.", remedy)
        if self._no_limit:
            what = f"How many attempts {listed(self._no_limit)} may have: no job was seen to use them up."
            self.found.lacks(f"{what} The default, or the most that a job had, stands in.", remedy)
        if self._no_backoff:
            self.found.lacks(f"How long a retry of {listed(self._no_backoff)} waits. The default stands in.", remedy)
        if self._no_curve:
            what = f"How long the later retries of {listed(self._no_curve)} wait: none was seen."
            self.found.lacks(f"{what} The simplest curve that fits the first stands in.", remedy)
