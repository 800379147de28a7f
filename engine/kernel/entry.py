"""The one function that Python calls."""

from engine.kernel import generation, loop
from engine.kernel.codes import Call, Status
from engine.kernel.event_log import record_live_jobs
from engine.kernel.jit import compiled
from engine.kernel.state import State
from engine.kernel.stats import measuring


@compiled
def enter(s: State, call: int) -> int:
    """Do what a Call asks for, and give a Status."""
    if call == Call.ADVANCE:
        return loop.advance(s)
    if call == Call.DRAW or call == Call.GENERATE:
        if call == Call.DRAW:
            generation.rewind(s)
        return generation.generate(s)
    if call == Call.BEGIN:
        loop.begin(s)
    elif call == Call.MEASURE:
        measuring.measure(s)
    elif call == Call.ABANDON:
        measuring.abandon(s)
    else:
        assert call == Call.RECORD_LIVE_JOBS, "the kernel knows no such call"
        record_live_jobs(s)
    return Status.ENDED
