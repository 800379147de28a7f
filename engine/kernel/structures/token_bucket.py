"""Token buckets, filled when they are looked at."""

from engine.kernel.events import later
from engine.kernel.jit import compiled
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.run import TokenBucket

# Ten tenths of a token must make one.
_ROUNDING = 1e-9


@compiled
def whole_tokens(s: State, bucket: TokenBucket) -> int:
    bucket.tokens = min(bucket.tokens + (s.run.now_us - bucket.filled_us) * bucket.per_us, bucket.burst)
    bucket.filled_us = s.run.now_us
    return int(bucket.tokens + _ROUNDING)


@compiled
def filled_at_us(s: State, bucket: TokenBucket, tokens: int) -> int:
    """When a bucket that has just been found short will hold `tokens`."""
    return later(s.run.now_us, max(whole_us((tokens - bucket.tokens - _ROUNDING) / bucket.per_us + 0.5), 1))
