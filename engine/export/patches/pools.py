"""Changes to workers and dependencies, which are the same in every system."""

from collections.abc import Iterator

from engine.export.fleet import Fleet
from engine.export.settings import Change, Place, Setting, Settings, differences
from engine.export.text import quoted, shown
from engine.units import counted

# What a policy or `vary` can choose, beside the settings that stand for it in one system or another.
_POOL_KEYS = {
    "concurrency": ("concurrency", "--concurrency", "max_concurrent_activities", "ScalingConfig"),
    "queues": ("queues", "--queues"),
    "recycle_after": ("--max-tasks-per-child",),
    **dict.fromkeys(("speed", "overhead", "restart", "bad_workers"), ()),
}


def _size(workers: int) -> Setting:
    return Setting(workers, counted(workers, "worker"))


def _sizes(fleet: Fleet) -> Settings:
    """A scaled pool's own number is only where it starts."""
    sizes = {pool.name: _size(pool.workers) for pool in fleet.pools}
    for name, scaler in fleet.scalers.items():
        text = f"{scaler.rules.min} to {counted(scaler.max, 'worker')}, autoscaled"
        sizes[name] = Setting({"min": scaler.rules.min, "max": scaler.max}, text)
    return {Place("pool", name): {"workers": size} for name, size in sizes.items()}


def pool_sizes(before: Fleet, after: Fleet) -> Iterator[Change]:
    old = _sizes(before)
    return differences(old, {place: {"workers": _size(0)} for place in old} | _sizes(after))


def pool_cautions(before: Fleet, after: Fleet, changes: list[Change]) -> Iterator[str]:
    """What differs, and is in none of the changes."""
    old_pools = {pool.name: pool for pool in before.pools}
    told = {(change.place, change.key) for change in changes}
    for pool in after.pools:
        old, name = old_pools.get(pool.name), quoted(pool.name)
        places = [Place("pool", pool.name), *(Place("queue", queue) for queue in after.queues_of(pool))]
        if after.grace(pool) != (before.grace(old) if old else None):
            yield after.stopping_instruction(pool)  # No setting of a worker keeps its platform from killing it.
        for key, settings in _POOL_KEYS.items():
            is_told = any((place, setting) in told for place in places for setting in settings)
            value = getattr(pool, key)
            if is_told or value == getattr(old or type(pool)(), key):
                continue
            was = f", in place of {shown(getattr(old, key))}" if old else ""
            yield f"The pool {name} has {key} = {shown(value)}{was}. Nothing here sets that, so see to it yourself."
    if before.setup and after.setup:
        old_ones = {each.name: each for each in before.setup.resolved.scenario.dependencies}
        for dependency in after.setup.resolved.scenario.dependencies:
            for key, value in dependency:
                if value != (was := getattr(old_ones.get(dependency.name, dependency), key)):
                    yield (
                        f"The dependency {quoted(dependency.name)} needs {key} = {shown(value)}, in place of "
                        f"{shown(was)}. That is no setting of the queue system."
                    )
