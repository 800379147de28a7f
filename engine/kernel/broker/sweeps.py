"""When the broker is swept for leases that have run out: on its own clock, or by the workers while there are any."""

from engine.kernel.codes import NEVER, NONE, Feature
from engine.kernel.events import later, next_in_phase, next_multiple
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.run import Sweeping


@inlined
def _on_the_beat_us(sweeping: Sweeping, time_us: int, interval_us: int) -> int:
    if sweeping.first_us == NONE:
        return next_in_phase(time_us, interval_us, sweeping.phase)
    return later(sweeping.first_us, next_multiple(max(time_us - sweeping.first_us, 0), interval_us))


@inlined
def next_sweep_us(s: State, time_us: int, interval_us: int, delivery: Delivery) -> int:
    """The first at or after the time that can end that delivery, unless the workers all stop or start before then."""
    sweeping = s.sweeping
    if delivery.worker == s.run.worker_count:  # A consumer outside the pools is a worker that never stops.
        return next_in_phase(time_us, interval_us, sweeping.phase)
    if uses(s, Feature.SWEEPERS) and not sweeping.workers:
        return NEVER
    if sweeping.pass_us and sweeping.first_us != NONE and delivery.delivered_us >= sweeping.earlier_us:
        time_us = max(time_us, sweeping.first_us + 1)
    return _on_the_beat_us(sweeping, time_us, interval_us)


@inlined
def count_sweeper(s: State, change: int) -> bool:
    """True if it is the first after there has been none. It sweeps at once, unless passes must keep their distance."""
    sweeping, now_us = s.sweeping, s.run.now_us
    sweeping.workers += change
    if not sweeping.workers and sweeping.pass_us and sweeping.first_us <= now_us:
        sweeping.earlier_us = _on_the_beat_us(sweeping, now_us + 1, sweeping.pass_us) - sweeping.pass_us
    if change < 0 or sweeping.workers > 1 or not s.run.events:
        return False
    sweeping.first_us = later(now_us, sweeping.pass_us if now_us - sweeping.earlier_us < sweeping.pass_us else 0)
    return True
