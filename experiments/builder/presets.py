"""A policy's form under its preset, whose values stand in for the defaults."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from engine.explain.describe import preset_overrides
from engine.presets import NAMES, Preset, preset
from engine.spec.policy import Policy, preset_rules
from experiments.builder import starters
from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import TableControl
from experiments.builder.controls import Choice, Control, Texts


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyTable(TableControl):
    """An empty box, or a choice that is left alone, takes the value of the preset that the same table has chosen."""

    _under: dict[str, TableControl] = field(default_factory=dict, init=False)

    def write(self, value: Any, name: str, texts: Texts) -> int:
        return TableControl.write(
            self._for(value.get("preset") if isinstance(value, dict) else None), value, name, texts
        )

    def read(self, name: str, texts: Texts) -> BoundControl:
        return TableControl.read(self._for(texts.get(f"{name}.preset")), name, texts)

    def _for(self, chosen: Any) -> TableControl:
        if chosen not in NAMES:
            return self
        if chosen not in self._under:
            self._under[chosen] = _with_defaults(self, preset_rules(chosen).model_dump(mode="json"))
        return self._under[chosen]


def _with_defaults(table: TableControl, values: dict[str, Any]) -> TableControl:
    changed = {key: _with_default(each, values[key]) for key, each in table.controls.items() if key in values}
    return replace(table, controls=table.controls | changed)


def _with_default(control: Control, value: Any) -> Control:
    if isinstance(control, TableControl):
        return _with_defaults(control, value)
    if isinstance(control, Choice):
        options = [
            replace(each, control=_with_default(each.control, value)) if each.control and each.holds(value) else each
            for each in control.options
        ]
        return replace(control, options=tuple(options), default=value)
    return replace(control, default=value)


def redrawn(policy: BoundControl, texts: Texts) -> BoundControl:
    """The policy once its preset has been changed. What a new form opened with must not override that preset."""
    opening, kept = Texts(), texts.copy()
    policy.control.write(starters.POLICY, policy.name, opening)
    typed = [name for name in opening if opening.get(name)]
    if policy.parts["preset"].value in NAMES and all(texts.get(name) == opening[name] for name in typed):
        for name in typed:
            kept[name] = ""
    return policy.control.read(policy.name, kept)


def presets_in(policies: Iterable[Policy]) -> dict[str, Any]:
    """For the preview: each preset in use, and the keys that override it."""
    overrides: dict[str, dict[str, None]] = {}
    used: dict[str, Preset] = {}
    for policy in policies:
        if policy.preset:
            used[policy.preset] = preset(policy.preset)
            overrides.setdefault(policy.preset, {}).update(dict.fromkeys(preset_overrides(policy)))
    return {"presets": [(each, list(overrides[name])) for name, each in used.items()]}
