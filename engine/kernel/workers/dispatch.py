"""Free slots pick jobs from the broker: the last thing that happens in an instant."""

from engine.kernel.codes import NONE, Feature, Purpose
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import draw, mixed
from engine.kernel.structures import bitset
from engine.kernel.workers.capacity import any_room, next_worker
from engine.kernel.workers.fetching import hand_over, luck_key, may_fetch
from engine.kernel.workers.prefetch import start_held

_QUICK_DRAWS = 3
_FEW_QUEUES = 8


@inlined
def _taker(s: State, pool: Row, tap: Row, queue: Row) -> int:
    """The worker that would get the queue's next job, or NONE if the pool may take none from it now."""
    return next_worker(s, pool, tap) if any_room(s, pool, tap) and may_fetch(s, tap, queue) else NONE


@inlined
def _next_wanting(s: State, pool: Row, lowest: int) -> int:
    link = bitset.first_from(s, s.run.wanting_bits, s.run.link_count, lowest)
    return link if link < pool.end_link else NONE


@compiled
def _taker_of_link(s: State, pool: Row, link: Row) -> int:
    return _taker(s, pool, s.taps[link.tap], s.queues[link.queue])


@compiled
def _link_by_luck(s: State, pool: Row, luck: float) -> int:
    """Draw among all of the pool's queues, whether or not they have jobs."""
    low: int = pool.first_link
    high = pool.end_link
    weight = luck * (s.links[high - 1].weight_below + s.links[high - 1].weight)
    while high - low > 1:
        middle = low + high >> 1
        below = s.links[middle].weight_below <= weight
        low = middle if below else low
        high = high if below else middle
    return low


@compiled
def _weighted_link(s: State, pool: Row, first: int) -> int:
    """Draw in proportion among the queues that the pool may take from, of which `first` is the first."""
    index = _next_wanting(s, pool, first + 1)
    if index == NONE:
        return first
    key = luck_key(s, pool)
    # Where many queues have jobs, a blind draw mostly hits one, and spares the walk over all of them.
    for attempt in range(_QUICK_DRAWS if pool.end_link - pool.first_link > _FEW_QUEUES else 0):
        link = _link_by_luck(s, pool, draw(key, Purpose.WEIGHTS, attempt + 1))
        if s.queues[s.links[link].queue].ready and _taker_of_link(s, pool, s.links[link]) != NONE:
            return link
    chosen, total = first, s.links[first].weight
    while index != NONE:
        if _taker_of_link(s, pool, s.links[index]) != NONE:
            total += s.links[index].weight
            luck = draw(mixed(key, index), Purpose.WEIGHTS, 0)
            chosen = index if luck * total < s.links[index].weight else chosen
        index = _next_wanting(s, pool, index + 1)
    return chosen


@inlined
def _serve_once(s: State) -> bool:
    """Hand over from the first pool that can take something. False if none can."""
    run = s.run
    if not s.uses & Feature.MANY:
        index = 0 if s.queues[0].ready else NONE
    else:
        index = bitset.first_from(s, run.wanting_bits, run.link_count, run.picking_from)
    while index != NONE:
        link = s.links[index]
        many = s.uses & Feature.MANY
        pool = s.pools[link.pool if many else 0]
        tap, queue = s.taps[link.tap if many else 0], s.queues[link.queue if many else 0]
        worker = _taker(s, pool, tap, queue)
        if worker != NONE:
            if s.uses & Feature.WEIGHTS:
                link = s.links[_weighted_link(s, pool, index)]
                tap, queue = s.taps[link.tap], s.queues[link.queue]
                worker = next_worker(s, pool, tap)
            if many:
                run.picking_from = pool.first_link
            hand_over(s, pool, tap, queue, worker)
            return True
        if not many:
            return False
        full = pool.end_tap - pool.first_tap == 1 and not any_room(s, pool, tap)
        index = bitset.first_from(s, run.wanting_bits, run.link_count, pool.end_link if full else index + 1)
    return False


@inlined
def pick(s: State) -> None:
    """Held jobs start first. That makes room to fetch more, which may complete a batch, until all is still."""
    fetched = False
    while True:
        looked = s.uses & Feature.HOLDING != 0 and start_held(s)
        if (fetched and not looked) or (s.uses & Feature.INCIDENTS and s.run.stalls):
            return
        if s.uses & Feature.MANY:
            s.run.picking_from = 0
        while _serve_once(s):
            pass
        fetched = True
