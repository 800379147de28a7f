"""The ways to count a rate, in exact fractions."""

import math
from fractions import Fraction

from tests.engine.reference.world import NEVER, us


class TokenBucket:
    def __init__(self, rate, burst):
        self.per_us, self.burst = Fraction(rate).limit_denominator(10**6) / 10**6, Fraction(burst)
        self.tokens, self.taken_at = self.burst, 0

    def admits_at(self, now, units=1):
        lacking = min(Fraction(str(units)), self.burst) - self.tokens
        return max(now, math.ceil(self.taken_at + lacking / self.per_us))

    def take(self, now, units=1, asked_at=None):
        if asked_at is not None:
            now = max(asked_at, self.taken_at + (1 - self.tokens) / self.per_us, self.taken_at)
        self.tokens = min(self.tokens + (now - self.taken_at) * self.per_us, self.burst) - Fraction(str(units))
        self.taken_at = now


class Window:
    def __init__(self, rate, length, start="clock"):
        self.quota, self.length, self.by_clock = math.floor(rate * length + 1e-6), us(length), start == "clock"
        self.used, self.end = 0, -NEVER

    def admits_at(self, now, units=1):
        return now if self.used + min(units, self.quota) <= self.quota else max(now, self.end)

    def take(self, now, units=1, asked_at=None):
        if now >= self.end:
            self.used, self.end = 0, now + self.length - now % self.length * self.by_clock
        self.used += units
