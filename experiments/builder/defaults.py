"""Tables whose grey defaults follow what is chosen in them: a policy's preset, and what an autoscaler is like."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar

from engine import SpecError, parse
from engine.planning.scalers import scaler_defaults
from engine.presets import Preset, PresetName, preset
from engine.spec.autoscale import Autoscale, Platform
from engine.spec.policy import Policy, PresetRules
from experiments.builder.bound_controls import UNSET, BoundControl
from experiments.builder.containers import Rows, TableControl
from experiments.builder.controls import Box, Choice, Control, Kind, Texts

# How an autoscaler's target is written under each signal.
_TARGETS: dict[str, tuple[Kind, str]] = {"age": ("time", "e.g. 30s"), "utilization": ("share", "e.g. 70%")}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Adapting(TableControl):
    deciding: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _under(self, chosen: dict[str, Any]) -> TableControl:
        """This table with the defaults that follow from the deciding keys. Their values may be mistyped."""

    def write(self, value: Any, name: str, texts: Texts) -> int:
        chosen = {key: value[key] for key in self.deciding if value is not UNSET and key in value}
        return TableControl.write(self._under(chosen), value, name, texts)

    def read(self, name: str, texts: Texts) -> BoundControl:
        parts = {key: self.controls[key].read(f"{name}.{key}", texts) for key in self.deciding}
        return TableControl.read(
            self._under({key: each.value for key, each in parts.items() if each.is_set}), name, texts
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyTable(_Adapting):
    """An empty box, or a choice that is left alone, takes the value of the preset that the same table has chosen."""

    deciding = ("preset", "preset_copies", "platform")
    is_policy = True  # The page has it drawn again when a choice changes its defaults.

    def _under(self, chosen: dict[str, Any]) -> TableControl:
        try:
            policy = parse(Policy, chosen)
        except SpecError:
            return self._under({"preset": chosen["preset"]}) if "preset" in chosen and len(chosen) > 1 else self
        return _policy_table(self, policy.preset, policy.rules_of_preset(policy.preset), policy.platform)


@dataclass(frozen=True, kw_only=True, eq=False)
class ScalerTable(_Adapting):
    deciding = ("like", "signal")
    platform: Platform = field(default_factory=Platform)

    def _under(self, chosen: dict[str, Any]) -> TableControl:
        return _scaler_table(self, chosen.get("like", self.platform.scaler), chosen.get("signal"))


@lru_cache(maxsize=128)
def _policy_table(
    table: PolicyTable, system: PresetName | None, rules: PresetRules, platform: Platform
) -> TableControl:
    def on_platform(control: Control) -> Control:
        if isinstance(control, ScalerTable):
            return replace(control, platform=platform)
        if isinstance(control, Rows):
            return replace(control, row=on_platform(control.row))
        assert isinstance(control, Choice)
        options = (replace(o, control=on_platform(o.control)) if o.control else o for o in control.options)
        return replace(control, options=tuple(options))

    controls = table.controls | {"autoscale": on_platform(table.controls["autoscale"])}
    drawn = _with_defaults(replace(table, controls=controls), rules.model_dump(mode="json"))
    return _with_terms(drawn, preset(system), "") if system else drawn


def _with_terms(table: TableControl, system: Preset, prefix: str) -> TableControl:
    def named(key: str, control: Control) -> Control:
        if isinstance(control, TableControl):
            return _with_terms(control, system, f"{key}.")
        return replace(control, term=(system.title, system.terms[key])) if key in system.terms else control

    return replace(table, controls={key: named(prefix + key, each) for key, each in table.controls.items()})


@lru_cache(maxsize=128)
def _scaler_table(table: ScalerTable, like: str | None, signal: str | None) -> TableControl:
    single, several = (scaler_defaults(like, table.platform, slots) for slots in (1, 10))
    defaults = Autoscale().model_dump() | single | {"like": table.platform.scaler}
    controls = dict(_with_defaults(table, defaults).controls)
    for key, box in controls.items():
        if not isinstance(box, Box):
            continue
        if key == "target" and signal in _TARGETS:
            kind, example = _TARGETS[signal]
            controls[key] = replace(box, kind=kind, hint=replace(box.hint, unit="", placeholder=example))
        elif key in single:
            # The form of a policy does not know the pool.
            proviso = " with 1 slot each" if single[key] != several[key] else ""
            controls[key] = replace(box, hint=replace(box.hint, placeholder=box.spell(single[key]) + proviso))
    return replace(table, controls=controls)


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
