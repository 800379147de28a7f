"""A changed set-up, as its user would ship it."""

from collections.abc import Iterator

from engine.auditing.levers import export_of, system_of
from engine.auditing.result import Change, Remedy
from engine.auditing.setups import Setup
from engine.auditing.wording import describe_price, show_setting
from engine.export.document import Document
from engine.results.usage import Usage
from engine.units import counted, listed, show_time


def _of_pools(setup: Setup, today: Setup) -> Iterator[str]:
    for name, pool in setup.pools.items():
        of_pool, workers = f" of {name}" * (len(setup.pools) > 1), setup.most_workers(name)
        if workers != today.most_workers(name):
            yield f"{'up to ' * bool(setup.scaler(name))}{counted(workers, 'worker')}{of_pool}"
        if (scaler := setup.scaler(name)) and (old := today.scaler(name)) and scaler.min > old.min:
            yield f"at least {counted(scaler.min, 'worker')}{of_pool}"
        if pool.concurrency != today.pools[name].concurrency:
            yield f"a concurrency of {pool.concurrency}{of_pool.replace('of', 'in', 1)}"
        if pool.grace != today.pools[name].grace:
            yield f"{show_time(pool.grace or 0)} of grace for a stopping worker{of_pool}"


def _of_rules(setup: Setup, document: Document | None) -> Iterator[str]:
    """Each setting once, with the tasks or queues that get it."""
    places: dict[str, list[str]] = {}
    for change in document.changes if document else ():
        if change.place.kind != "pool" or change.key not in ("workers", "--concurrency", "concurrency", "timeout"):
            is_named = change.place.kind == "task" and len(setup.resolved.type_names) > 1
            value = change.new.text if change.new.if_unset else change.new.shown  # The export gives the proviso.
            places.setdefault(f"{change.key} = {value}", []).extend([change.place.name] * is_named)
    for path, new in () if document else setup.changes.items():
        if path[0] == "breaker":
            places["a circuit breaker"] = []
        elif path[0] not in ("pools", "autoscale"):
            names, keys = (path[1:2], path[2:]) if path[0] in ("types", "queues") else ((), path)
            places.setdefault(show_setting(".".join(keys), new), []).extend(names)
    of_names: dict[str, list[str]] = {}
    for setting, named in places.items():
        whose = f" for {listed(named)}" if 0 < len(named) < len(setup.resolved.type_names) else ""
        of_names.setdefault(whose, []).append(setting)
    if shared := of_names.pop("", []):
        yield from [listed(shared, 100) + " for every job type"] if of_names else shared
    yield from (listed(settings, 100) + whose for whose, settings in of_names.items())


def _joined(parts: list[str]) -> str:
    """Parts that are lists themselves need semicolons."""
    return "; ".join(parts) if any(" and " in part for part in parts) else listed(parts, 100)


def remedy_of(setup: Setup, today: Setup, usage: Usage, usual: Usage) -> tuple[Remedy, str]:
    """Without its text. Also gives its price in words."""
    system, document = system_of(today), export_of(setup, today)
    hours = round(usage.worker_hours - usual.worker_hours, 1)
    cost = None if usage.cost is None or usual.cost is None else round(usage.cost - usual.cost, 2)
    remedy = Remedy(
        changes=[Change(path=list(path), value=value) for path, value in setup.changes.items()],
        settings=_joined([*_of_rules(setup, document), *_of_pools(setup, today)]),
        worker_hours=hours,
        cost=cost,
        system=system,
        export=document.text if document else None,
        text="",
    )
    return remedy, describe_price(hours, cost)
