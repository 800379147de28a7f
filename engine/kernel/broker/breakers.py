"""A circuit breaker for each dependency. `round` counts its changes of state, so that late answers can be told."""

from engine.kernel.codes import NONE, UNLIMITED, Circuit, Event, Logged
from engine.kernel.events import later, log_event, schedule
from engine.kernel.jit import Row, State, compiled, inlined


@inlined
def calls_allowed(dependency: Row) -> int:
    allowed: int = UNLIMITED if dependency.circuit == Circuit.CLOSED else dependency.probes_left
    return allowed


@compiled
def switch(s: State, index: int, circuit: int) -> None:
    dependency = s.dependencies[index]
    dependency.circuit = circuit
    log_event(s, Logged.CIRCUIT, index, NONE, NONE, circuit)
    dependency.round = dependency.round + 1 & 0x3FFFFFFF
    dependency.result_count = dependency.failures = dependency.probes_passed = 0
    dependency.probes_left = s.breaker.probes if circuit == Circuit.PROBING else 0
    if circuit == Circuit.OPEN:
        schedule(s, later(s.run.now_us, s.breaker.cooldown_us), Event.PROBE, 0, index)


@inlined
def record_call(s: State, index: int, failed: bool) -> None:
    """Count the end of a call that began in the breaker's present round."""
    dependency, window = s.dependencies[index], s.breaker.window
    if dependency.circuit == Circuit.PROBING:
        dependency.probes_passed += 1
        if failed or dependency.probes_passed == s.breaker.probes:
            switch(s, index, Circuit.OPEN if failed else Circuit.CLOSED)
        return
    place = dependency.first_result + dependency.result_count % window
    dependency.failures += failed - (s.call_results[place] if dependency.result_count >= window else 0)
    s.call_results[place] = failed
    dependency.result_count += 1
    if dependency.result_count >= window and dependency.failures >= s.breaker.failures_to_open:
        switch(s, index, Circuit.OPEN)
