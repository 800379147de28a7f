"""The builder's control that picks an uploaded trace."""

from dataclasses import dataclass
from typing import Any

from engine import Problem
from experiments.builder.bound_controls import BoundControl
from experiments.builder.controls import Box
from experiments.models import Trace

MAX_OFFERED = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class TracePicker(Box):
    template = "trace"

    def word(self, problem: Problem) -> str:
        return (
            "choose an uploaded trace; only the command line reads a path"
            if problem.message == "is required"
            else str(problem)
        )

    def context(self, entry: BoundControl) -> dict[str, Any]:
        newest = Trace.objects.filter(has_jobs=True).only("name", "created_at")[:MAX_OFFERED]
        return {"traces": newest, "is_listed": entry.text in ("", *(str(trace.pk) for trace in newest))}
