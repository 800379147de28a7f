"""The looks for leases that have run out."""

from tests.engine.reference import draws
from tests.engine.reference.world import NEVER, us


class Sweeps:
    def __init__(self, world):
        self.world, self.by = world, world.policy.platform.swept_by
        routes = [world.policy.rules_for(queue, name) for queue, names in world.types_of.items() for name in names]
        intervals = {us(each.delivery.sweep) for each in routes if each.delivery.lease and each.delivery.sweep}
        self.next = {interval: draws.next_sweep(world, 0, interval) for interval in intervals}
        self.shortest = min(intervals, default=NEVER)
        self.had_workers = self.later_traffic_sweeps = False
        self.are_on = self._has_sweeper()
        self.last = self.next[self.shortest] - self.shortest if self.next and self.are_on else -NEVER
        self.first_pass, self.seen_before = None, NEVER

    def _has_sweeper(self):
        world, scenario = self.world, self.world.scenario
        had_workers, self.had_workers = self.had_workers, any(pool.workers for pool in world.pools)
        is_sample = scenario.trace or any(each.rate or each.every or each.cron for each in scenario.job_types)
        is_sample = is_sample and scenario.until is None
        self.later_traffic_sweeps |= bool(is_sample and had_workers and not self.had_workers and not world.coming)
        return self.by == "broker" or self.later_traffic_sweeps or any(each.is_fetching for each in world.workers)

    def follow_workers(self):
        now, were_on, self.are_on = self.world.now, self.are_on, self._has_sweeper()
        if were_on and self.next.get(self.shortest) == now:
            self.last = now
        if self.are_on and not were_on:
            if self.by == "workers_in_two_passes":
                now += self.shortest if now - self.last < self.shortest else 0
                self.first_pass, self.seen_before = now, self.last
            self.next = dict.fromkeys(self.next, now)
        return self.are_on != were_on

    def move_on(self):
        for interval, time in self.next.items():
            self.next[interval] += interval * (time == self.world.now)

    def notice(self, copy):
        """Whether a lease that has run out ends now."""
        if not copy.rules.delivery.sweep:
            return True
        is_unseen = self.world.now == self.first_pass and copy.delivered >= self.seen_before
        return self.are_on and self.next[us(copy.rules.delivery.sweep)] == self.world.now and not is_unseen
