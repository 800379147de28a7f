"""What a user does between two real runs, by the public commands: import, add a change, run it and export it."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import engine
from benchmarks.conformance.journey.applications import Change, Pool, PoolChange
from benchmarks.conformance.journey.running import Release, queuelab
from benchmarks.conformance.journey.traffic import Outcomes
from benchmarks.conformance.systems import REPLICATIONS
from engine.simulation import job_times

# The command line's flag for each setting that an export can change on a pool.
_FLAGS = {"--concurrency": "--concurrency", "concurrency": "-c"}


class Forecast(NamedTuple):
    cell: dict[str, Any]  # As `run --json` has it.
    replications: list[dict[str, Outcomes]]


class Model:
    def __init__(self, sources: list[Path], path: Path) -> None:
        self.path = path
        path.unlink(missing_ok=True)
        self.conclusion = json.loads(queuelab("import", *sources, "--replay", path, "--json"))["backtest_conclusion"]
        self._text = path.read_text(encoding="utf-8")
        self._pools = tomllib.loads(self._text)["scenario"]["pools"]

    def _pool_of(self, queue: str) -> int:
        return next(place for place, pool in enumerate(self._pools) if queue in pool["queues"])

    def with_change(self, change: Change) -> Path:
        """A file whose last cell is the change."""
        if isinstance(change, PoolChange):
            place = self._pool_of(change.queue)
            values = [self._pools[place][change.key], change.value]
            added = f'[vary]\n"scenario.pools.{place}.{change.key}" = {values}'
        else:
            added = f'[[policies]]\nname = "changed"\nextends = "today"\n{change.toml}'
        path = self.path.with_stem(f"{self.path.stem}.{change.title.replace(' ', '-')}")
        path.write_text(f"{self._text}\n{added}\n", encoding="utf-8")
        return path

    def forecast(self, change: Change | None) -> Forecast:
        """`run` gives each job type's means. The single replications, for their spread, come from the engine."""
        path = self.with_change(change) if change else self.path
        plan = engine.plan(engine.load(path))
        names = plan.cells[-1].setup.resolved.type_names
        replications = [
            {
                name: Outcomes(
                    int((~jobs.is_done[jobs.type == place]).sum()),
                    (jobs.ended - jobs.arrived)[jobs.is_done & (jobs.type == place)].tolist(),
                )
                for place, name in enumerate(names)
            }
            for jobs in job_times(
                replace(plan, cells=plan.cells[-1:], jobs_per_run=plan.jobs_per_run[-1:]), REPLICATIONS
            )
        ]
        return Forecast(json.loads(queuelab("run", path, "--json", "--threads", "1"))["cells"][-1], replications)

    def release(self, change: Change, system: str, pools: list[Pool]) -> Release:
        """The exported file, and the pools as its changes leave them."""
        path = self.with_change(change)
        cell = engine.plan(engine.load(path)).cells[-1].name
        exported = json.loads(queuelab("export", path, "--policy", cell, "--to", system, "--json"))
        if exported["gaps"] or not exported["changes"]:
            raise RuntimeError(f"{change.title} was not exported as it is:\n{exported['text']}")
        by_name = {self._pools[self._pool_of(pool.queue)]["name"]: pool for pool in pools}
        for row in exported["changes"]:
            if row["on"] == "pool":
                by_name[row["name"]] = _changed(by_name[row["name"]], row["setting"], row["new"])
        return Release(list(by_name.values()), {exported["file_name"]: exported["text"]})


def _changed(pool: Pool, setting: str, value: int) -> Pool:
    if setting == "workers":
        return pool._replace(workers=value)
    return pool._replace(options=(*pool.options, _FLAGS[setting], str(value)))  # The last one given counts.
