"""One line of a chart, as a file has it, and what it is taken to mean."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from engine.importing.monitoring.exporters import Exporter
from engine.importing.run_times import Floats

# Servers that scrape the same targets, for safety, add one of these.
_REPLICA_LABELS = ("replica", "prometheus_replica")


@dataclass(frozen=True, eq=False)
class Series:
    file: str
    name: str  # A metric, a legend or a query. Empty if the file has none.
    labels: dict[str, str]
    times: Floats  # Epoch seconds.
    values: Floats
    origin: Literal["prometheus", "grafana", "cloudwatch"] = "prometheus"
    # What the cells showed. Such values are already in seconds, a second, or from 0 to 1.
    unit: Literal["time", "rate", "share"] | None = None
    is_abbreviated: bool = False  # As "1.2 K" is.
    has_local_times: bool = False  # In a time zone that is not stated.

    @cached_property
    def title(self) -> str:
        labels = ", ".join(f'{key}="{value}"' for key, value in self.labels.items())
        if self.name and self.origin != "prometheus":
            return self.name
        return self.name + f"{{{labels}}}" if labels else self.name or self.file


@dataclass(frozen=True)
class Meaning:
    role: str
    # A counter; so many a second; so many in each step; or a gauge.
    form: Literal["total", "rate", "count", "level"] = "level"
    scale: float = 1
    type: str | None = None
    queue: str | None = None
    exporter: Exporter | None = None
    labels: dict[str, str] = field(default_factory=dict)
    caveat: str = ""  # What had to be assumed.


def joined(pieces: Iterable[Series]) -> list[Series]:
    """Pages, and files of successive days, as whole series: in order, with no repeats, and only real values."""
    groups: dict[object, list[Series]] = {}
    for piece in pieces:
        labels = frozenset(each for each in piece.labels.items() if each[0] not in _REPLICA_LABELS)
        # Two panels may share a legend such as "Value", or a job's name, and measure different things.
        is_metric = piece.name and piece.origin != "grafana"
        groups.setdefault((piece.name, labels, None if is_metric else piece.file), []).append(piece)
    whole, shared = [], dict[bytes, Floats]()  # Most series have the same times, which are kept once.
    for group in groups.values():
        times, values = np.concatenate([each.times for each in group]), np.concatenate([each.values for each in group])
        real = np.isfinite(times) & np.isfinite(values)
        times, first = np.unique(times[real], return_index=True)
        if len(times):
            times = shared.setdefault(times.tobytes(), times)
            whole.append(replace(group[0], times=times, values=values[real][first]))
        group.clear()
    return whole
