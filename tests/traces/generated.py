"""Traces made from arrays."""

import numpy as np

from engine.traces.trace import Trace


def trace_of(at, durations=1.0, failures=0, failed=False, kind=0, types=("mail",)):
    at_us = (np.sort(at) * 1e6).astype(np.int64)
    columns = [(np.asarray(durations) * 1e6, np.int64), (kind, np.int32), (failures, np.int32), (failed, np.bool_)]
    return Trace(at_us - at_us[0], *(np.broadcast_to(value, len(at)).astype(dtype) for value, dtype in columns), types)
