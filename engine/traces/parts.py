"""Some neighbouring jobs of a trace, as a trace of their own."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from engine.traces.history import UNKNOWN, Labels
from engine.traces.trace import Trace


def _cut(table: Any, rows: slice) -> dict[str, Any]:
    columns = {each.name: getattr(table, each.name) for each in fields(table)}
    labels = {name: Labels(each.codes[rows], each.names) for name, each in columns.items() if isinstance(each, Labels)}
    return labels | {name: each[rows] for name, each in columns.items() if isinstance(each, np.ndarray)}


def part_of(trace: Trace, first: int, end: int) -> Trace:
    history, rows = trace.history, slice(first, end)
    columns = _cut(history, rows)
    if attempts := history.attempts:
        own = _cut(attempts, slice(*attempts.job.searchsorted(np.array([first, end], attempts.job.dtype))))
        columns["attempts"] = replace(attempts, **own | {"job": own["job"] - np.int32(first)})
    if (parent := columns.get("parent")) is not None:
        columns["parent"] = np.where((first <= parent) & (parent < end), parent - first, UNKNOWN).astype(np.int32)
    return replace(trace, **_cut(trace, rows), history=replace(history, **columns), _efforts={})
