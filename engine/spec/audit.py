"""What an audit tries, and what the set-up must survive."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import Field

from engine.spec.errors import KeyPath, spec_error
from engine.spec.parsing import parse, to_data
from engine.spec.values import Line, Name, PositiveCount, PositiveNumber, PositiveSeconds, Spec

FaultKind = Literal[
    "load",
    "burst",
    "noisy_key",
    "outage",
    "hang",
    "slowdown",
    "lost_workers",
    "crash",
    "deploy",
    "scale_down",
    "poison",
    "long_job",
]
Factor = Annotated[PositiveNumber, Field(ge=1, le=1000)]
Length = Annotated[PositiveSeconds, Field(le=7 * 86_400)]


class Survive(Spec, frozen=True):
    """The sizes of the faults that the system must survive. If it does not, the audit exits with 3."""

    load: Factor | None = Field(default=None, title="Load", description="The load stays this many times as high.")
    burst: PositiveCount | None = Field(default=None, title="Burst", description="This many jobs arrive at once.")
    noisy_key: PositiveCount | None = Field(
        default=None, title="Noisy key", description="This many jobs arrive at once from one key, such as one tenant."
    )
    outage: Length | None = Field(default=None, title="Outage", description="A dependency refuses calls for this long.")
    hang: Length | None = Field(default=None, title="Hang", description="Calls to a dependency hang for this long.")
    slowdown: Factor | None = Field(
        default=None, title="Slowdown", description="A dependency is this many times slower for ten minutes."
    )
    lost_workers: PositiveCount | None = Field(
        default=None, title="Lost workers", description="A pool loses this many workers permanently."
    )
    crash: PositiveCount | None = Field(default=None, title="Crash", description="This many busy workers die at once.")
    deploy: Annotated[PositiveCount, Field(le=10)] | None = Field(
        default=None, title="Deploys", description="This many deploys happen in a row."
    )
    scale_down: PositiveCount | None = Field(
        default=None, title="Scale-down", description="This many busy workers are told to stop."
    )
    poison: PositiveCount | None = Field(
        default=None, title="Poison jobs", description="This many jobs always crash their worker, hang or fail."
    )
    long_job: Length | None = Field(default=None, title="Long job", description="One job runs for this long.")


class Audit(Spec, frozen=True):
    """The settings of an audit. All are optional."""

    policy: Annotated[Line, Field(min_length=1)] | None = Field(
        default=None,
        title="Policy",
        description='The policy or configuration to audit. If left out, "today", or else the first.',
    )
    faults: tuple[FaultKind, ...] | None = Field(
        default=None,
        title="Faults",
        description="The kinds of fault to try, in addition to those under survive. If left out, all.",
    )
    independent: tuple[Name, ...] = Field(
        default=(),
        title="Call no service",
        description="Job types for which no dependency is to be assumed, so that no outage hits them.",
    )
    survive: Survive = Field(
        default_factory=Survive,
        title="Must survive",
        description="The faults that the system must survive, with their sizes.",
    )


def stated_sizes(pairs: Iterable[str], path: KeyPath) -> dict[str, str]:
    """Words such as "outage=10m", as the keys of `Survive`. Raises SpecError at `path`."""
    sizes = {}
    for text in pairs:
        fault, is_pair, size = text.partition("=")
        if not is_pair:
            raise spec_error(path, f"must be a fault and its size, such as outage=10m, not {text!r}")
        sizes[fault.strip().replace("-", "_")] = size.strip()
    return sizes


def audited_with(
    written: Audit | None, policy: str | None, survive: Mapping[str, float | str], faults: list[str] | None
) -> Audit:
    """A file's settings, under those that a caller gives. Raises SpecError."""
    data = to_data(written or Audit())
    given = {"policy": policy, "faults": faults, "survive": data.get("survive", {}) | dict(survive)}
    return parse(Audit, data | {key: value for key, value in given.items() if value is not None})
