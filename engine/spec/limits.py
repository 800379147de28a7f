"""How large an experiment may be. Checked before any work starts; `run_mb` and `events` also as a run goes."""

import os
from dataclasses import dataclass, field, fields
from typing import Any, Self

from engine.spec.errors import KeyPath, spec_error


def _limit(default: int, what: str, ceiling: int = 10**15) -> Any:
    return field(default=default, metadata={"what": what, "ceiling": ceiling})


@dataclass(frozen=True)
class SizeLimits:
    """Each is set by QUEUELAB_MAX_<NAME>. A ceiling is what the kernel's integers can hold."""

    jobs: int = _limit(10**9, "jobs a run", ceiling=2 * 10**9)
    run_mb: int = _limit(1_500, "MB for the jobs that a run has in flight", ceiling=10_000)
    events: int = _limit(2 * 10**9, "events a run, beyond 200 for each job")
    cells: int = _limit(10_000, "configurations")
    runs: int = _limit(10**6, "runs an experiment")
    total_jobs: int = _limit(10**11, "jobs an experiment")
    slots: int = _limit(100_000, "slots", ceiling=10**7)
    job_types: int = _limit(1_000, "job types", ceiling=20_000)
    cell_types: int = _limit(100_000, "configurations × job types")
    cell_rows: int = _limit(2_000_000, "configurations × rows (of incidents, pools and other lists)")
    trace_mb: int = _limit(10_000, "MB of trace file", ceiling=100_000)

    @classmethod
    def from_environment(cls) -> Self:
        chosen = {}
        for limit in fields(cls):
            variable, ceiling = variable_of(limit.name), limit.metadata["ceiling"]
            if text := os.environ.get(variable, "").strip():
                if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= ceiling):
                    raise spec_error((variable,), f"must be a whole number from 1 to {ceiling:,}")
                chosen[limit.name] = int(text)
        return cls(**chosen)

    def described(self) -> list[tuple[int, str, str]]:
        """Each limit, what it counts, and the variable that sets it."""
        return [(getattr(self, each.name), each.metadata["what"], variable_of(each.name)) for each in fields(self)]

    def check(self, name: str, amount: float, path: KeyPath) -> None:
        if amount > (allowed := getattr(self, name)):
            what = self.__dataclass_fields__[name].metadata["what"]
            asked = f"{amount:,.0f}" if amount < 1e18 else "far more"
            raise spec_error(
                path, f"the limit is {allowed:,} {what}, and this asks for {asked} ({variable_of(name)} sets it)"
            )


def variable_of(name: str) -> str:
    return f"QUEUELAB_MAX_{name.upper()}"


# For an experiment that was checked on submission: the limits of whoever runs it later may be set lower.
ANY_SIZE = SizeLimits(**{limit.name: limit.metadata["ceiling"] for limit in fields(SizeLimits)})
