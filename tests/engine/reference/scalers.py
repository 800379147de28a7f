"""Autoscalers. Every tick happens, and every size that was ever wanted is kept."""

import math

from tests.engine.reference import broker, draws, workers
from tests.engine.reference.world import NEVER, us


def _ceil(number):
    return math.ceil(number - 1e-9)


class Scaler:
    def __init__(self, world, pool, rules, mean_work):
        self.world, self.pool, self.rules, self.mean_work = world, pool, rules, mean_work
        self.next_tick = draws.first_look(world, rules, rules.interval, 0)
        self.next_poll = draws.first_look(world, rules, rules.poll, 1) if rules.like == "keda" else NEVER
        self.is_kubernetes = rules.like in ("hpa", "keda")
        self.wanted = [(0, pool.spec.workers)] if self.is_kubernetes else []
        self.saw_work_at, self.busy_seen = 0, 0

    def _ready(self):
        return [job for queue in self.pool.queues for job in broker.ready(self.world, queue)]

    def _jobs(self):
        in_hand = sum(len(worker.running) + len(worker.held) * (not worker.is_stopping) for worker in self.pool.places)
        return len(self._ready()) + in_hand * (self.rules.signal != "ready")

    def _load(self):
        """The workers that would bring the signal to its target."""
        rules, pool, size = self.rules, self.pool, len(self.pool.members)
        if rules.signal == "age":
            load = size * max((self.world.now - job.place for job in self._ready()), default=0) / us(rules.target)
        elif rules.signal == "utilization":
            busy, self.busy_seen = pool.busy_time - self.busy_seen, pool.busy_time
            load = bool(size) * busy / min(us(rules.interval), self.world.now) / pool.spec.concurrency / rules.target
        else:
            return self._jobs() / rules.target
        return max(load, bool(self._ready() or any(worker.held for worker in pool.places if not worker.is_stopping)))

    def _work(self):
        return sum(self.mean_work[job.queue] for job in self._ready()) / self.pool.spec.speed

    def _sharing(self):
        return [each for each in self.world.scalers if (each.rules.like, each.rules.max) == ("horizon", self.rules.max)]

    def _want(self):
        rules, size = self.rules, len(self.pool.members)
        if rules.like == "horizon":
            return _ceil(rules.max * self._work() / (sum(each._work() for each in self._sharing()) or 1))
        load = self._load()
        return size if abs(load - size) <= rules.tolerance * size + 1e-9 else _ceil(load)

    def _recent(self, seconds):
        return [size for at, size in self.wanted if at > self.world.now - us(seconds) or at == self.world.now]

    def _size(self):
        rules, size = self.rules, len(self.pool.members)
        self.wanted.append((self.world.now, self._want()))
        highest, lowest = max(self._recent(rules.stabilize)), min(self._recent(rules.stabilize_up))
        is_tuned = rules.step_up or rules.step_down or rules.stabilize_up or rules.stabilize != 300
        if self.is_kubernetes and not is_tuned:
            new = min(highest, max(2 * size, 4))
        else:
            step_up = rules.step_up or (max(size, 4) if self.is_kubernetes else NEVER)
            new = min(max(size, lowest), highest)
            new = max(min(new, size + step_up), size - (rules.step_down or NEVER))
        if rules.like == "horizon":
            new = min(new, size + max(rules.max - sum(len(each.pool.workers) for each in self._sharing()), 0))
        return min(max(new, rules.min, int(self.is_kubernetes)), rules.max)

    def _size_at_poll(self, size):
        sees_running = self.rules.signal not in ("ready", "age")
        if self._ready() or (sees_running and self._jobs()):
            self.saw_work_at = self.world.now
            return max(size, 1)
        return 0 if not self.rules.min and self.world.now >= self.saw_work_at + us(self.rules.cooldown) else size

    def look(self):
        rules, now, size = self.rules, self.world.now, len(self.pool.members)
        if now not in (self.next_tick, self.next_poll):
            return False
        if self.next_tick == now:
            self.next_tick += us(rules.interval)
            wanted = self._size()
            size = wanted if size or rules.min or rules.like != "keda" else 0
        if self.next_poll == now:
            self.next_poll += us(rules.poll)
            size = self._size_at_poll(size)
        grace = self.pool.spec.grace if rules.grace is None else rules.grace
        workers.resize(self.world, self.pool, size, us(rules.startup), us(grace))
        return True


def scale(world):
    return any(scaler.look() for scaler in world.scalers)
