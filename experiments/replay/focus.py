"""What sets two cells apart in the results, which decides what their runs are compared by."""

from dataclasses import dataclass
from typing import Self

from engine import CellResult
from engine.spec.goals import parse_figure, parse_requirement


@dataclass(frozen=True)
class Focus:
    objective: str
    missed: list[str]  # The metrics of the requirements that only one of the cells meets.
    job_type: str  # "" for all jobs.

    @classmethod
    def of(cls, objective: str, first: CellResult, second: CellResult, job_type: str) -> Self:
        pairs = zip(first.checks, second.checks, strict=False)
        missed = [parse_requirement(one.requirement).figure for one, other in pairs if one.met != other.met]
        job_type = job_type or (missed[0].job_type if missed else "") or ""
        is_one_of_several = all(job_type in cell.by_type and len(cell.by_type) > 1 for cell in (first, second))
        metrics = [figure.metric.name for figure in missed]
        return cls(parse_figure(objective).metric.name, metrics, job_type if is_one_of_several else "")
