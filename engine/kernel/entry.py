"""The one function that Python calls."""

from engine.kernel import generation, loop
from engine.kernel.codes import Call, Status
from engine.kernel.event_log import record_live_jobs
from engine.kernel.jit import compiled, copy_memory
from engine.kernel.state import State
from engine.kernel.stats import measuring

# About what it costs to begin and measure a run: so much, and more for the size of its tables.
_EVENTS_PER_RUN, _BYTES_PER_EVENT = 200, 32


@compiled
def _repeat(s: State) -> int:
    """For about one slice of events in all.

    It gives PAUSED in the middle of a run, and REACHED before one whose jobs are too many to keep.
    """
    repetition, events = s.repetition, 0
    while s.workload.replication < repetition.end_replication and events < s.run.pause_at:
        copy_memory(repetition.state_address, repetition.state_copy, repetition.state_bytes)
        copy_memory(repetition.block_address, repetition.block_copy, repetition.block_bytes)
        generation.rewind(s)
        if generation.generate(s) != Status.ENDED or not s.workload.is_whole:
            return Status.REACHED
        loop.begin(s)
        if loop.advance(s) != Status.ENDED:
            return Status.PAUSED
        measuring.measure(s)
        events += s.run.events + _EVENTS_PER_RUN + repetition.block_bytes // _BYTES_PER_EVENT
        s.workload.replication += 1
        s.output.run += 1
    return Status.ENDED


@compiled
def enter(s: State, call: int) -> int:
    """Do what a Call asks for, and give a Status."""
    if call == Call.ADVANCE:
        return loop.advance(s)
    if call == Call.REPEAT:
        return _repeat(s)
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
