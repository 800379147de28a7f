"""What an audit gives."""

from pydantic import BaseModel, Field, JsonValue

from engine.results.result import Result
from engine.results.usage import Usage


class _Frozen(BaseModel, frozen=True, defer_build=True):
    pass


class Change(_Frozen, frozen=True):
    path: list[str] = Field(description="Of a policy's key. Pools and autoscalers go by their numbers.")
    value: JsonValue


class Remedy(_Frozen, frozen=True):
    changes: list[Change]
    settings: str = Field(description="The changes, in the queue system's own terms where it has an export.")
    survives: float | None = Field(default=None, description="The size of the fault that it was shown to survive.")
    only_harm: bool = Field(default=False, description="It then loses no jobs, but still misses a requirement on time.")
    worker_hours: float = Field(description="Added, a month.")
    cost: float | None = Field(description="Added, a month. Null if no pool has a price.")
    system: str | None = Field(description="What `export --to` takes. Null if there is no export for this system.")
    export: str | None = Field(description="The change as that system's configuration.")
    text: str


class Sizes(_Frozen, frozen=True):
    holds_at: float = Field(description="The largest size tried below `breaks_at`. 0 if the smallest breaks it.")
    breaks_at: float | None = Field(description="Null if nothing tried breaks it.")
    survives: str = Field(description="`holds_at` in words.")


class Finding(Sizes, frozen=True):
    fault: str
    target: str | None = Field(description="The dependency, pool or job type that it hits.")
    job_types: list[str]
    unit: str = Field(description='Of its sizes: "factor", "seconds", "jobs", "workers" or "deploys".')
    title: str = Field(description="The fault, without its size.")
    aim: float = Field(description="The size that it should survive: from `survive`, or else a usual one.")
    should_survive: str = Field(description="`aim` in words.")
    is_required: bool = Field(description="The aim is from `survive`.")
    is_safe: bool = Field(description="No size up to the aim breaks it.")
    breaks: str | None = Field(
        description='What breaks first: "backlog", "lost", "duplicates", "requirement" or "stopped".'
    )
    requirement: str | None = Field(default=None, description="The requirement that it then misses, if any.")
    harms_at: float | None = Field(default=None, description="Where it first misses a requirement: when it loses jobs.")
    holds_again_at: float | None = Field(default=None, description="A larger size that it survives.")
    recovers: bool | None = Field(description="False if it stays broken after some size. Null if the fault never ends.")
    never_recovers_at: float | None = None
    recovery: float | None = Field(description="Seconds from the fault's end, at `breaks_at` or else at `holds_at`.")
    text: str
    remedy: Remedy | None = None
    why_no_remedy: str | None = None
    after: Sizes | None = Field(default=None, description="With the recommended changes.")

    @property
    def key(self) -> tuple[str, str | None, str | None]:
        """The same in any audit of this set-up."""
        return self.fault, self.target, self.job_types[0] if self.fault in ("crash", "deploy", "scale_down") else None


class PoolSize(_Frozen, frozen=True):
    name: str
    workers: int = Field(description="At the peak.")
    concurrency: int
    autoscale: dict[str, JsonValue] | None = None


class Capacity(_Frozen, frozen=True):
    """The fewest workers for the load in `survive`. `pools` is empty if no number will do."""

    load: float
    today: Usage
    holds: bool = Field(default=False, description="`pools` meet every requirement at that load.")
    pools: list[PoolSize] = []
    usage: Usage | None = None
    holds_at: float | None = None
    breaks_at: float | None = None
    latency_p95: float | None = None
    scaled_pools: list[PoolSize] = Field(default=[], description="Autoscalers that would cost less, if any were found.")
    scaled_usage: Usage | None = None
    remedy: Remedy | None = Field(default=None, description="`pools`, as a change.")
    text: str


class Calm(_Frozen, frozen=True):
    """The set-up at its busiest, with no fault."""

    holds: bool
    lost: float = Field(description="The share of the jobs that it loses anyway.")
    duplicates: float = Field(description="Duplicate runs, as a share of the jobs.")
    text: str
    remedy: Remedy | None = None


class Report(_Frozen, frozen=True):
    """It grows as the audit goes on."""

    policy: str
    no_fault: Calm | None = None
    findings: list[Finding] = Field(default=[], description="The worst first.")
    capacity: Capacity | None = None
    recommended: Remedy | None = None
    notes: list[str] = []
    warnings: list[str] = Field(default=[], description="Where the model of a real system is not to be trusted.")
    runs: int = 0

    @property
    def remedies(self) -> dict[str, Remedy]:
        """Each by a name that a policy can have."""
        parts = {"capacity": self.capacity, "no fault": self.no_fault}
        named = [("recommended", self.recommended), *((name, each.remedy) for name, each in parts.items() if each)]
        named += [(f"against {each.title}"[:120], each.remedy) for each in self.findings]
        return {name: remedy for name, remedy in named if remedy}


class AuditResult(Report, Result, frozen=True):
    """`cells` are the set-up and the recommended one with no fault. The one verdict sums the audit up."""

    passed: bool = Field(description="It meets `require` with no fault, and survives every size in `survive`.")
