"""Follows a run's event log, and fails at the first row that breaks a rule."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

from engine.kernel.codes import NONE, Cause, JobState, Logged, WorkerState
from engine.runner.arrays import view
from tests.engine.reference.meters import TokenBucket, Window
from tests.engine.reference.world import us

LOGGED = ["time_us", "detail", "job", "worker", "delivery", "what"]


@dataclass(eq=False)
class Job:
    number: int
    arrival: int
    key: int | None
    route: int
    is_fresh: bool = True
    has_started: bool = False


@dataclass(eq=False)
class Copy:
    job: Job
    worker: int
    route: int
    is_current: bool = True
    batch: object = None  # While it has a slot.
    start: int | None = None  # While it runs, once it has been admitted.
    is_counted: bool = False  # By the limits that are taken at the start.


class Auditor:
    def __init__(self, run):
        self.run, self.setup = run, run.setup
        self.pool_of = view(run.state.workers)["pool"].tolist()
        self.now = 0
        self.jobs, self.copies, self.outcomes, self.ready = {}, {}, {}, set()
        self.delivered = set()
        self.states, self.unavailable = {}, set()
        self.meters, self.holders, self.merging = {}, {}, set()
        rows = run.log[LOGGED].tolist()
        for (time, detail, job, worker, copy, what), following in pairwise([*rows, (None,)]):
            self.is_refused = following[-1] == Logged.THROTTLED and following[:2] == (time, 1) and following[4] == copy
            assert time >= self.now, "time went back"
            if time > self.now:
                self.end_of_instant()
            self.now = time
            self.follow(what, job, worker, copy, detail)
        self.end_of_instant()

    def rules(self, job_or_copy):
        return self.setup.routes[job_or_copy.route].rules

    def queue(self, job_or_copy):
        return self.setup.routes[job_or_copy.route].queue

    def follow(self, what, number, worker, copy, detail):
        if what == Logged.ARRIVED:
            self.arrive(number)
        elif what == Logged.READY:
            assert self.jobs[number] not in self.ready
            assert self.queue(self.jobs[number]) == detail
            self.ready.add(self.jobs[number])
            self.delivered.discard(self.jobs[number])
        elif what == Logged.DELIVERED:
            assert copy not in self.copies
            self.copies[copy] = self.deliver(self.jobs[number], worker)
        elif what == Logged.STARTED:
            assert (self.copies[copy].job.number, self.copies[copy].worker) == (number, worker)
            self.start(self.copies[copy], detail)
        elif what == Logged.THROTTLED and not detail:
            self.admit(self.copies[copy])
        elif what == Logged.ENDED:
            self.end(self.copies[copy], detail)
        elif what == Logged.BACKING_OFF:
            self.back_off(self.jobs[number])
        elif what == Logged.LEASE_ENDED and copy in self.copies:
            self.copies[copy].is_current = False
        elif what == Logged.RELEASED:
            assert self.copies.pop(copy).batch is None
        elif what == Logged.OUTCOME:
            self.conclude(self.jobs.pop(number), detail)
        elif what == Logged.WORKER:
            self.states[worker] = detail
            self.unavailable.discard((worker, Logged.STOPPING))
            assert all(each.worker != worker for each in self.copies.values())
        elif what in (Logged.CUT_OFF, Logged.EJECTED, Logged.STOPPING):
            (self.unavailable.add if detail else self.unavailable.discard)((worker, what))

    def arrive(self, number):
        job_type, key = self.run.jobs[number][["type", "key"]].tolist()
        self.jobs[number] = job = Job(number, self.now, None if key == NONE else key, job_type)
        if (unique := self.rules(job).unique) and job.key is not None:
            holder = self.holders.get((job_type, key))
            if not (holder and self.holds_key(holder, unique)):
                self.holders[job_type, key] = job
            elif unique.keep == "last" and self.is_replaceable(holder):
                self.holders[job_type, key] = job
                self.merging.add(holder)
            else:
                self.merging.add(job)

    def back_off(self, job):
        self.delivered.discard(job)
        sequence, job.route = self.sequence(job), self.setup.routes[job.route].retry_route
        if sequence != self.sequence(job):
            self.jobs[job.number] = self.jobs.pop(job.number)

    def holds_key(self, job, unique):
        is_over = job.number not in self.jobs or (unique.until == "start" and job.has_started)
        return self.now < job.arrival + us(unique.ttl) and not (is_over and (unique.until or not unique.ttl))

    def is_replaceable(self, job):
        return job.number in self.jobs and not job.has_started and job not in self.delivered

    def conclude(self, job, outcome):
        assert (outcome == JobState.MERGED) == (job in self.merging), "merged though its key was free"
        self.merging.discard(job)
        self.outcomes[job.number] = outcome
        self.ready.discard(job)

    def is_fetching(self, worker):
        reasons = {(worker, each) for each in (Logged.CUT_OFF, Logged.EJECTED, Logged.STOPPING)}
        return self.states[worker] == WorkerState.UP and not reasons & self.unavailable

    def during(self, kind):
        incidents = [each for each in self.setup.resolved.scenario.incidents if each.kind == kind]
        return any(each.at <= self.now / 1e6 < each.at + each.duration for each in incidents)

    def sequence(self, job):
        """Jobs of one key share a partition too, though the log does not tell which."""
        rules = self.rules(job)
        return (job.key, self.queue(job)) if rules.partitions else (job.key, None) if rules.in_order else None

    def ahead_of(self, job):
        """The earlier jobs of its key that it must wait for."""
        if job.key is None or not self.sequence(job):
            return []
        earlier = takewhile(lambda each: each is not job, self.jobs.values())
        return [each for each in earlier if self.sequence(each) == self.sequence(job)]

    def deliver(self, job, worker):
        self.ready.remove(job)
        job.is_fresh = False
        self.delivered.add(job)
        assert self.is_fetching(worker)
        assert self.queue(job) in self.setup.queues_of_pool[self.pool_of[worker]]
        assert not self.during("stall")
        beside = [each.job for each in self.copies.values() if each.worker == worker and self.rules(job).batch]
        assert all(each in beside for each in self.ahead_of(job)), "it overtakes a job of its key"
        copy = Copy(job, worker, job.route)
        if self.waits(copy):
            self.use_limits(copy, ["key"])
        return copy

    def start(self, copy, place):
        job, rules = copy.job, self.rules(copy)
        delay = self.setup.resolved.job_types[self.setup.routes[copy.route].job_type].delay
        assert self.states[copy.worker] == WorkerState.UP
        assert not isinstance(delay, int | float) or self.now >= job.arrival + us(delay)
        assert self.now - job.arrival <= us(rules.limits.ttl)
        assert place < (rules.batch.size if rules.batch else 1)
        self.batch = object() if place == 0 else self.batch
        job.has_started, copy.batch = True, self.batch
        if not self.is_refused:
            self.admit(copy)
        elif place == 0:
            limits = self.limits_on(copy, ["fleet", "worker", "key"])
            assert not self.waits(copy), "refused though it should wait"
            assert any(self.may_be_full(each, copy) for each in limits), "refused though there is room"
        slots = {each.batch for each in self.copies.values() if each.worker == copy.worker and each.batch}
        assert len(slots) <= self.setup.pools[self.pool_of[copy.worker]].concurrency, "a slot runs two attempts"

    def waits(self, copy):
        return self.rules(copy).limits.throttled == "wait"

    def counts_once(self, copy):
        return self.rules(copy).batch and self.rules(copy).batch.limited_as == "batch"

    def admit(self, copy):
        is_follower = any(each.batch is copy.batch and each.start is not None for each in self.copies.values())
        if not (is_follower and self.counts_once(copy)):
            self.use_limits(copy, ["fleet", "worker"] + ["key"] * (not self.waits(copy)))
            copy.is_counted = True
        copy.start = self.now

    def end(self, copy, cause):
        timeout = min(us(self.rules(each).timeout) for each in self.copies.values() if each.batch is copy.batch)
        if copy.start is not None:
            assert self.now - copy.start <= timeout
            assert cause != Cause.TIMEOUT or self.rules(copy).batch or self.now - copy.start == timeout
        copy.is_counted = False
        copy.start = copy.batch = None

    def limits_on(self, copy, scopes):
        found = [each for each in self.setup.limits if copy.route in each.routes and each.limits.per in scopes]
        return [each for each in found if each.limits.per != "key" or copy.job.key is not None]

    def scope(self, limit, copy):
        return limit.limits.per, {"fleet": None, "worker": copy.worker, "key": copy.job.key}[limit.limits.per]

    def meter(self, limit, copy):
        spec = limit.limits
        new = Window(spec.rate, spec.window, spec.window_start) if spec.window else TokenBucket(spec.rate, spec.burst)
        return self.meters.setdefault((limit, self.scope(limit, copy)), new)

    def is_followed(self, limit):
        """The log does not tell which attempts a breaker failed, nor which job of a batch took from a key's limit."""
        batches = [self.setup.routes[route].rules.batch for route in limit.routes]
        if limit.limits.per == "key" and any(each and each.limited_as == "batch" for each in batches):
            return False
        return self.setup.breaker_holds or not self.setup.policy.breaker

    def has_room(self, limit, copy):
        if limit.kind == "rate":
            return self.meter(limit, copy).admits_at(self.now) == self.now
        sharing = [each for each in self.copies.values() if each.route in limit.routes]
        sharing = [each for each in sharing if self.scope(limit, each) == self.scope(limit, copy)]
        from_delivery = [each for each in sharing if limit.limits.per == "key" and self.waits(each)]
        taken = sum(each.is_current if each in from_delivery else each.is_counted for each in sharing)
        return taken < limit.limits.concurrency

    def may_be_full(self, limit, copy):
        """The broker may still count on a delivery that no worker holds, until its lease ends."""
        is_leased = any(self.setup.routes[route].rules.delivery.lease for route in limit.routes)
        is_uncertain = (limit.kind, limit.limits.per) == ("concurrency", "key") and is_leased
        return is_uncertain or not self.is_followed(limit) or not self.has_room(limit, copy)

    def use_limits(self, copy, scopes):
        for limit in filter(self.is_followed, self.limits_on(copy, scopes)):
            assert self.has_room(limit, copy), f"the {limit.kind} of {limit.name} is exceeded"
            if limit.kind == "rate":
                self.meter(limit, copy).take(self.now)

    def end_of_instant(self):
        assert not self.merging, "not merged though its key was held"
        for queue, rules in enumerate(self.setup.rules):
            waiting = [job for job in self.ready if self.queue(job) == queue]
            if rules.limits.max_queue is not None and any(job.is_fresh for job in waiting):
                assert len(waiting) <= rules.limits.max_queue
        self.check_prefetch()
        if self.ready and not self.during("stall") and not self.setup.breaker_holds:
            self.check_idle_workers()

    def check_prefetch(self):
        is_ever_cut_off = any(each.kind == "partition" for each in self.setup.resolved.scenario.incidents)
        if is_ever_cut_off or any(route.rules.retry.waits_in != "queue" for route in self.setup.routes):
            return
        held = [(copy, self.rules(copy)) for copy in self.copies.values() if not copy.batch]
        windows = Counter(
            (copy.worker, rules.delivery.prefetch, rules.delivery.poll, not rules.partitions)
            for copy, rules in held
            if rules.delivery.prefetch or not self.limits_on(copy, ["worker"])
        )
        for (worker, prefetch, *_), count in windows.items():
            assert count <= prefetch * self.setup.pools[self.pool_of[worker]].concurrency

    def check_idle_workers(self):
        """No job waits for no reason beside a worker that has none."""
        occupied = {copy.worker for copy in self.copies.values()}
        idle = {self.pool_of[each]: each for each in self.states if each not in occupied and self.is_fetching(each)}
        for pool, worker in idle.items():
            if self.setup.pools[pool].recycle_after and self.setup.policy.platform.recycles == "slot":
                continue
            if self.setup.rests_after_timeouts or any(rules.delivery.poll_when_busy for rules in self.setup.rules):
                continue
            for job in self.ready:
                if self.queue(job) in self.setup.queues_of_pool[pool]:
                    assert self.has_reason_to_wait(job, worker), f"job {job.number} is left waiting at {self.now}"

    def has_reason_to_wait(self, job, worker):
        rules, copy = self.rules(job), Copy(job, worker, job.route)
        if rules.delivery.poll or rules.batch or rules.partitions or self.ahead_of(job):
            return True
        return self.waits(copy) and any(self.may_be_full(each, copy) for each in self.limits_on(copy, ["fleet", "key"]))
