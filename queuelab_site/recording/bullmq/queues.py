"""A queue's settings. A worker publishes none of its own, so they are read off the keys that it sets."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from queuelab_site.recording.redis_recorder import number

_STILL_MS = 50  # A free slot takes a waiting job sooner than this, unless the limiter holds it back.
_RENEWALS = 4  # A lock is not renewed in the first quarter of its time.
_MAX_VALUES, _MAX_STARTS = 1000, 10_000


def _rounded(milliseconds: float) -> float:
    """In seconds. The two times that it comes from are taken a moment apart."""
    return round(milliseconds, -3 if milliseconds >= 10_000 else -2 if milliseconds >= 1000 else -1) / 1000


def _count(counts: Counter[Any], value: Any) -> None:
    if value in counts or len(counts) < _MAX_VALUES:
        counts[value] += 1


def _usual(counts: Counter[Any]) -> Any:
    return counts.most_common(1)[0][0] if counts else None


class _Hold(NamedTuple):
    """Jobs wait at a count of the limiter."""

    starts: int
    since_ms: int
    until_ms: int


@dataclass(eq=False)
class Queue:
    name: str
    base: bytes  # What its keys begin with.
    cursor: bytes  # The last event that was read, or the time at which the recording began.
    has_read: bool = False
    meta: dict[str, float | None] = field(default_factory=dict)
    _locks: Counter[float] = field(default_factory=Counter)
    _sweeps: Counter[float] = field(default_factory=Counter)
    _limits: Counter[int] = field(default_factory=Counter)
    _windows: Counter[float] = field(default_factory=Counter)
    _most_left_ms: int = 0  # Of a window. It stands for its length if its first start is not known.
    starts_ms: deque[int] = field(default_factory=lambda: deque(maxlen=_MAX_STARTS))
    _most_active: int = 0
    _held: _Hold | None = None
    has_limiter: bool = False

    def saw_lock(self, age_ms: int, left_ms: int) -> None:
        if left_ms > 0 and _RENEWALS * age_ms < left_ms:
            _count(self._locks, _rounded(age_ms + left_ms))

    def settings_commands(self) -> list[tuple[Any, ...]]:
        check = self.base + b"stalled-check"
        meta = ("HMGET", self.base + b"meta", "concurrency", "max", "duration")
        return [meta, ("GET", check), ("PTTL", check), ("EXISTS", self.base + b"limiter")]

    def saw_settings(self, now_ms: int, meta: list[Any], checked: bytes | None, left_ms: int, limiter: int) -> None:
        self.meta = dict(zip(("concurrency", "max", "duration"), map(number, meta), strict=True))
        self.has_limiter |= bool(limiter)
        # The key holds the time of the last check for stalled jobs, and expires at the next.
        if (checked_ms := number(checked)) and left_ms > 0 and now_ms + left_ms > checked_ms:
            _count(self._sweeps, _rounded(now_ms + left_ms - checked_ms))

    def limiter_commands(self) -> list[tuple[Any, ...]]:
        keys = [("GET", b"limiter"), ("PTTL", b"limiter"), ("LLEN", b"active"), ("LLEN", b"wait")]
        return [(command, self.base + key) for command, key in (*keys, ("ZCARD", b"prioritized"))]

    def saw_limiter(self, now_ms: int, count: bytes | None, left_ms: int, active: int, *waiting: int) -> None:
        """The limiter counts the starts of a window. The count is its limit if jobs wait while slots are free."""
        starts, until_ms, held = int(number(count) or 0), now_ms + left_ms, self._held
        self._most_left_ms, self._most_active = max(self._most_left_ms, left_ms), max(self._most_active, active)
        if not (starts and any(waiting) and active < max(self._most_active, 1)):
            self._held = None
        elif held is None or held.starts != starts or abs(held.until_ms - until_ms) >= _STILL_MS:
            self._held = _Hold(starts, now_ms, until_ms)
        elif now_ms - held.since_ms >= _STILL_MS and starts < 2**31:  # `rateLimit()` stores a huge count.
            _count(self._limits, starts)
            if starts <= len(self.starts_ms):
                _count(self._windows, _rounded(until_ms - self.starts_ms[-starts]))

    def settings(self) -> dict[str, Any]:
        is_global = self.meta.get("max") and self.meta.get("duration")
        window = _usual(self._windows) or _rounded(self._most_left_ms)
        settings = {
            "concurrency": self.meta.get("concurrency"),
            "lock_duration": _usual(self._locks),
            "stalled_interval": _usual(self._sweeps),
            "has_limiter": self.has_limiter or None,
            "limit": self.meta["max"] if is_global else max(self._limits, default=None),
            "window": (self.meta["duration"] or 0) / 1000 if is_global else window,
            "is_limit_global": bool(is_global),
        }
        return {key: value for key, value in settings.items() if value}
