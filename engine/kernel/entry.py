"""The one function that Python calls."""

from engine.kernel.codes import Status, Step
from engine.kernel.generation import generate
from engine.kernel.jit import State, compiled
from engine.kernel.loop import advance, begin
from engine.kernel.stats.measuring import measure


@compiled
def take_step(s: State, step: int) -> int:
    if step == Step.GENERATE:
        return generate(s)
    if step == Step.ADVANCE:
        return advance(s)
    if step == Step.BEGIN:
        begin(s)
    else:
        measure(s)
    return Status.ENDED
