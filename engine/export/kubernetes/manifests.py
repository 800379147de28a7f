"""A manifest for each new autoscaler, and patches for each one that the baseline has."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import yaml

from engine.export.candidates import Candidate
from engine.export.document import Document
from engine.export.fleet import Fleet
from engine.export.gaps import Gap
from engine.export.kubernetes.scalers import REASONS, TOLERANCE, Scaler, Source, nearest_rules
from engine.export.kubernetes.triggers import HOST, MEANINGS, METRIC, PROMETHEUS, trigger_for
from engine.export.settings import Change, Place, Setting, differences, written
from engine.export.target import Data
from engine.export.text import printable, quoted, shown
from engine.spec.autoscale import Autoscale
from engine.spec.errors import spec_error
from engine.spec.policy import Policy
from engine.spec.scenario import Pool
from engine.units import counted

DEPLOYMENT = "replace-me"
# KEDA puts "keda-hpa-" before it, in a label of at most 63 characters.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,52}[a-z0-9])?")


class Manifest(NamedTuple):
    pool: str
    use: str  # "apply", or the --type of kubectl patch.
    body: Any
    comments: list[str]


@dataclass(frozen=True)
class _Scaled:
    pool: Pool
    wanted: Autoscale
    rules: Autoscale  # The nearest.
    values: Data
    source: Source

    @property
    def settings(self) -> dict[str, Setting]:
        target = {self.source.target_path.removeprefix("/spec/").replace("/", "."): self.source.target}
        return written(lambda value: "unset" if value is None else json.dumps(value), self.values | target)


def _scaled_pools(candidate: Candidate, scaler: Scaler) -> dict[str, _Scaled]:
    policy = candidate.policy
    if not (candidate.setup or policy.pools):
        names = dict.fromkeys(each.pool for each in policy.autoscalers)
        policy = policy.model_copy(update={"pools": tuple(Pool(name=name) if name else Pool() for name in names)})
    fleet, found = Fleet(policy, candidate.setup), {}
    for pool in fleet.pools:
        if resolved := fleet.scalers.get(pool.name):
            rules = nearest_rules(resolved.rules, scaler, fleet, pool)
            source = scaler.source(fleet, pool, rules)
            found[pool.name] = _Scaled(pool, resolved.rules, rules, scaler.values(rules), source)
    return found


def _nested(values: Data) -> Data:
    data: Data = {}
    for key, value in values.items():
        *tables, last = key.split(".")
        reduce(lambda table, part: table.setdefault(part, {}), tables, data)[last] = value
    return data


class Manifests(Document):
    def __init__(self, chosen: Candidate, scaler: Scaler, baseline: Candidate | None) -> None:
        super().__init__(Fleet(chosen.policy, chosen.setup), chosen.name)
        self.system, self.title, self.version = scaler.name, scaler.title, scaler.version
        self.file_name, self.baseline, self._scaler = f"{scaler.name}.yaml", baseline and baseline.name, scaler
        self._new = _scaled_pools(chosen, scaler)
        self._old = _scaled_pools(baseline, scaler) if baseline else {}
        self._existing = {name: each for name, each in self._old.items() if each.wanted.like == scaler.name}
        if not self._new and not self._old:
            raise spec_error((), f"{quoted(self.name)} has no autoscaler to export: give it an autoscale table")

    @cached_property
    def nearest(self) -> Policy:
        changes = {"name": f"{self.policy.name[:100]} on {self.title}"}
        return self.policy.model_copy(
            update=changes | {"autoscale": tuple(s.rules for s in self._new.values()) or None}
        )

    @cached_property
    def gaps(self) -> list[Gap]:
        old = [gap for each in self._existing.values() for gap in _gaps(each)]
        return [gap for each in self._new.values() for gap in _gaps(each) if gap not in old]

    @cached_property
    def _changes_of(self) -> dict[str, list[Change]]:
        found = {}
        for name, new in self._new.items():
            place, old = Place("scaler", name), self._existing.get(name)
            before = {place: old.settings} if old else {}
            after = new.settings
            if old and self._reads_elsewhere(name):
                after = {key: setting for key, setting in after.items() if key in new.values}
            found[name] = list(differences(before, {place: after}))
        return found

    def _reads_elsewhere(self, name: str) -> bool:
        old, new = self._existing[name], self._new[name]
        same_target = self._scaler.source(
            self.fleet, new.pool, new.rules.model_copy(update={"target": old.rules.target})
        )
        return old.rules.signal != new.rules.signal or old.source != same_target

    @cached_property
    def changes(self) -> list[Change]:
        return [change for changes in self._changes_of.values() for change in changes] if self.baseline else []

    @cached_property
    def manifests(self) -> list[Manifest]:
        return [
            manifest
            for name, each in self._new.items()
            for manifest in (self._patches(name) if name in self._existing else [self._whole(each)])
        ]

    def _whole(self, scaled: _Scaled) -> Manifest:
        pool, scaler = scaled.pool, self._scaler
        name = pool.name if _names_deployment(pool) else DEPLOYMENT
        spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}}
        spec |= {key: value for key, value in (scaled.values | scaled.source.spec).items() if value is not None}
        own_name = name if _names_deployment(pool) else f"{name}-{list(self._new).index(pool.name) + 1}"
        body = {"apiVersion": scaler.api_version, "kind": scaler.kind, "metadata": {"name": own_name}}
        return Manifest(pool.name, "apply", body | {"spec": _nested(spec)}, ["kubectl apply --filename FILE"])

    def _patches(self, name: str) -> Iterator[Manifest]:
        scaler, old, new, changes = self._scaler, self._existing[name], self._new[name], self._changes_of[name]

        def patch(kind: str, body: Any, told: list[Change]) -> Manifest:
            command = f"kubectl patch {scaler.kind.lower()} NAME --type {kind} --patch-file FILE"
            return Manifest(name, kind, body, [*(f"{c.key}: {c.new.text}  # {c.was}" for c in told), command])

        if merged := [change for change in changes if change.key in new.values]:
            spec = _nested({change.key: change.new.value for change in merged})
            yield patch("merge", {"apiVersion": scaler.api_version, "kind": scaler.kind, "spec": spec}, merged)
        if target := [change for change in changes if change.key not in new.values]:
            tests = [{"op": "test", "path": path, "value": value} for path, value in old.source.guards.items()]
            yield patch(
                "json", [*tests, {"op": "add", "path": new.source.target_path, "value": new.source.target}], target
            )

    @cached_property
    def code(self) -> str:
        documents = []
        for each in self.manifests:
            comments = "".join(f"# {printable(line)}\n" for line in [f"The pool {quoted(each.pool)}:", *each.comments])
            documents.append(comments + yaml.safe_dump(json.loads(json.dumps(each.body)), sort_keys=False))
        return "---\n".join(documents).rstrip() or "# No manifest changes."

    @cached_property
    def cautions(self) -> list[str]:
        return list(self._cautions())

    def _cautions(self) -> Iterator[str]:
        sizes = {pool.name: pool.workers for pool in self.fleet.pools}
        for name in self._old:
            if name not in self._new:
                size = f", and run it as {counted(sizes.get(name, 0), 'worker')}" if sizes else ""
                yield f"Delete the autoscaler of the pool {quoted(name)}{size}."
            elif name not in self._existing:
                yield f"Delete the present autoscaler of the pool {quoted(name)} first, or the two will fight."
            elif self._reads_elsewhere(name):
                yield (
                    f"The pool {quoted(name)} is now scaled by {MEANINGS[self._new[name].rules.signal]}, over "
                    f"{shown(self.fleet.queues_of(self._new[name].pool))}, with a target of "
                    f"{self._new[name].source.target}. No patch sets that, since it would drop the present addresses "
                    "and credentials. Copy it from the whole configuration."
                )
        for name, new in self._new.items():
            old = self._old.get(name)
            if old and old.wanted.grace != new.wanted.grace:
                yield _grace_note(self.fleet, new)
            if old and old.wanted.startup != new.wanted.startup:
                yield f"A worker of the pool {quoted(name)} must start in {new.wanted.startup:g} s. See to that."

    @cached_property
    def notes(self) -> list[str]:
        return [note for note in dict.fromkeys(self._notes()) if note and note not in self.cautions]

    def _notes(self) -> Iterator[str]:
        uses = [manifest.use for manifest in self.manifests]
        if set(uses) - {"apply"}:
            yield "NAME is the scaler whose scaleTargetRef is the pool's Deployment. The rest of it stays as it is."
            yield (
                "One pod is taken to be one worker. If a pod runs several, divide the sizes and steps by their number, "
                "and multiply a target of jobs by it."
            )
            yield "Save each document as a file of its own, since kubectl patch takes one." * (len(uses) > 1)
        if "json" in uses:
            yield (
                "The patch of the target fails, and changes nothing, if the scaler reads its signal in another way "
                "than these paths say, or has another target. Then set the target by hand, in each trigger or metric."
            )
        for name, scaled in self._new.items():
            if name not in self._existing:
                yield from self._new_notes(scaled)
            keys = " ".join(change.key for change in self._changes_of[name])
            if "tolerance" in keys and scaled.rules.tolerance != TOLERANCE:
                yield "A tolerance needs Kubernetes' HPAConfigurableTolerance feature. Without it, it stays at 10%."

    def _new_notes(self, scaled: _Scaled) -> Iterator[str]:
        name, trigger = quoted(scaled.pool.name), trigger_for(self.fleet, scaled.rules.signal)
        if _names_deployment(scaled.pool):
            yield "Each Deployment is taken to have its pool's name. Check scaleTargetRef, and the namespace."
        else:
            yield f"Replace {DEPLOYMENT} with the name of the Deployment of the pool {name}."
        meaning = f"for the pool {name}, {MEANINGS[scaled.rules.signal]}"
        if self.system == "hpa":
            yield f"Replace {METRIC} with a metric of your external metrics adapter that gives, {meaning}."
        else:
            yield f"Replace {HOST} with the real address, and give its credentials in a TriggerAuthentication."
            yield f"Replace {METRIC} with a query that gives, {meaning}." if trigger is PROMETHEUS else trigger.note
        yield "One pod is one worker. Remove replicas from the Deployment, or each deploy resets its size."
        yield _grace_note(self.fleet, scaled)

    def to_data(self) -> dict[str, Any]:
        manifests = [{"pool": each.pool, "use": each.use, "body": each.body} for each in self.manifests]
        return super().to_data() | {"manifests": manifests}


def _names_deployment(pool: Pool) -> bool:
    return "name" in pool.model_fields_set and _NAME.fullmatch(pool.name) is not None


def _grace_note(fleet: Fleet, scaled: _Scaled) -> str:
    grace = scaled.wanted.grace
    seconds = "longer than its longest job" if grace is None else f"{fleet.killed_after(scaled.pool, grace):g}"
    return f"Set terminationGracePeriodSeconds of the pool {quoted(scaled.pool.name)} to {seconds}."


def _gaps(scaled: _Scaled) -> Iterator[Gap]:
    wanted, rules = scaled.wanted, scaled.rules
    idle = {
        "like": wanted.like in (None, "hpa", "keda") and (wanted.like == rules.like or wanted.min > 0),
        "phase": "phase" not in wanted.model_fields_set,
        "step_up": wanted.step_up is None,
        "poll": wanted.like != "keda" or rules.like != "keda",
        "cooldown": wanted.like != "keda" or rules.like != "keda",
    }
    for key, reason in REASONS.items():
        if not idle.get(key) and (value := getattr(wanted, key)) != getattr(rules, key):
            yield Gap(f"autoscale.{quoted(scaled.pool.name)}.{key}", shown(value), shown(getattr(rules, key)), reason)
