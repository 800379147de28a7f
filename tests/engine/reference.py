"""A slow, obvious simulator, as an oracle for the kernel. It shares no code with it.

It has no heap and no tricks: at each instant it looks through everything, and every heartbeat and poll really happens.
It knows queues, pools, the five orders, retries, timeouts, job faults, leases, prefetch, polling, max_queue and ttl,
and crash, partition and stall incidents.
"""

import hashlib
import math
from dataclasses import dataclass, field

NEVER = math.inf
FAILURE, POISON, CRASH, CRASH_POINT, HANG, JITTER = 3, 5, 6, 7, 8, 9


def us(seconds):
    return NEVER if seconds is None else round(seconds * 1e6)


def split_mix(key, offset):
    bits = (key + offset * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


@dataclass(eq=False)
class Job:
    number: int
    arrival: int
    duration: int
    type: object
    failures: int
    key: int
    due: float = NEVER
    ready: float = NEVER
    fresh: bool = True
    attempts: int = 0
    used: int = 0
    redeliveries: int = 0
    last_wait: int = 0
    succeeded: bool = False
    start: int | None = None
    end: int | None = None
    outcome: str = "unfinished"

    def luck(self, purpose, attempt=0):
        return (split_mix(self.key, 1 + purpose + 16 * attempt) >> 11) / 2**53


@dataclass(eq=False)
class Copy:
    job: Job
    expires: float
    next_beat: float
    current: bool = True
    acknowledged: bool = False
    beat_unheard: bool = False
    charged: bool = False
    start: int | None = None
    end: float = NEVER
    cause: str = ""


@dataclass(eq=False)
class Worker:
    pool: object
    running: list = field(default_factory=list)
    held: list = field(default_factory=list)
    unheard: list = field(default_factory=list)
    up_at: int = 0
    cut: bool = False
    cut_until: int = 0
    next_poll: int | None = None

    @property
    def copies(self):
        return self.running + self.held + self.unheard


class Reference:
    def __init__(self, scenario, policy, jobs, more_would_arrive):
        self.more_would_arrive = more_would_arrive
        self.scenario, self.policy, self.jobs, self.delivery = scenario, policy, jobs, policy.delivery
        self.pools = [[Worker(pool) for _ in range(pool.workers)] for pool in scenario.pools]
        self.workers = [worker for pool in self.pools for worker in pool]
        self.queues = list(dict.fromkeys(job_type.queue for job_type in scenario.job_types))
        self.turns = [0] * len(self.pools)
        self.last_type = dict.fromkeys(self.queues, -1)
        self.leased = []
        self.counts = dict.fromkeys(("timeouts", "crashes", "duplicates", "empty_polls", "backlog_max"), 0)
        self.warmup, self.now = us(scenario.warmup), 0
        for job in jobs:
            job.due = job.arrival + us(job.type.delay)
        self._run()

    def _run(self):
        incidents = self.scenario.incidents
        while True:
            self._end_attempts()
            self._hear_workers()
            self._end_leases()
            for incident in [each for each in incidents if us(each.at) == self.now]:
                self._begin(incident)
            while True:
                self._end_leases()
                for job in self.jobs:
                    if job.due == self.now:
                        job.due, job.ready = NEVER, self.now
                self._pick()
                if not self._end_attempts():
                    break
            self._settle()
            if all(job.end is not None for job in self.jobs) and not self._goes_on():
                return
            times = [job.due for job in self.jobs] + [job.arrival for job in self.jobs]
            times += [us(each.at + extra) for each in incidents for extra in (0, getattr(each, "duration", 0) or 0)]
            times += [copy.end for worker in self.workers for copy in worker.running]
            times += [time for worker in self.workers for time in (worker.up_at, worker.cut_until)]
            beats = [copy.next_beat for worker in self.workers for copy in worker.copies]
            polls = [worker.next_poll for worker in self.workers if worker.next_poll]
            times += [copy.expires for copy in self.leased]
            following = min(time for time in [*times, *beats, *polls, NEVER] if time > self.now)
            # Heartbeats of hung attempts, and polls, go on for ever.
            if following > min(us(self.scenario.until), us(3000)):
                return
            for worker in self.workers:
                self.counts["empty_polls"] += self._found_nothing(worker)
            self.now = following

    def _goes_on(self):
        return self.more_would_arrive or any(worker.copies for worker in self.workers)

    def _found_nothing(self, worker):
        return (
            bool(self.delivery.poll)
            and worker.next_poll == self.now + us(self.delivery.poll)
            and self.now >= self.warmup
        )

    def _conclude(self, job, outcome):
        if job.end is None:
            job.outcome, job.end, job.ready, job.due = outcome, self.now, NEVER, NEVER

    def _wait(self, job, n):
        retry, luck = self.policy.retry, job.luck(JITTER, n)
        base, cap = us(retry.base), us(retry.cap)
        growth = {
            "fixed": 1,
            "linear": n,
            "exponential": retry.factor ** (n - 1),
            "polynomial": (n - retry.shift) ** retry.power,
        }
        grown = us(retry.delays[min(n, len(retry.delays)) - 1]) if retry.curve == "list" else base * growth[retry.curve]
        c, jitter = min(cap, us(retry.offset) + grown), retry.jitter
        if jitter == "decorrelated":
            wait = min(cap, base + luck * (3 * max(job.last_wait, base) - base))
        elif isinstance(jitter, str):
            wait = {"none": c, "full": luck * c, "equal": c / 2 + luck * c / 2}[jitter]
        else:
            wait = jitter.low * c + luck * (
                (jitter.high - jitter.low) * c + us(jitter.add) + us(jitter.add_per_retry) * n
            )
        wait = int(wait + 0.5)
        job.last_wait = wait - wait % us(retry.round) if retry.round else wait
        due = self.now + job.last_wait
        return -(-due // us(retry.tick)) * us(retry.tick) if retry.tick else due

    def _fail(self, copy, cause):
        job, most = copy.job, self.delivery.max_redeliveries
        action = getattr(self.delivery.on, cause) or ("lease" if self.delivery.lease else "requeue")
        if copy.current and job.end is None and action == "lease":
            copy.charged = cause != "crash"
            return
        was_current, copy.current = copy.current, False
        if not was_current or job.end is not None:
            return
        apart = most is not None and cause in ("crash", "expiry")
        job.redeliveries += apart
        job.used += copy.charged or not apart
        if action == "dead" or job.used >= self.policy.retry.max_attempts or (apart and job.redeliveries > most):
            self._conclude(job, "dead")
        else:
            job.due = self._wait(job, job.redeliveries if apart else job.used) if action == "retry" else self.now

    def _hear(self, copy):
        if copy.cause == "success":
            copy.current = False
            self._conclude(copy.job, "done")
        else:
            self._fail(copy, copy.cause)

    def _end_attempts(self):
        ending = [(worker, copy) for worker in self.workers for copy in worker.running if copy.end == self.now]
        for worker, copy in sorted(ending, key=lambda pair: (pair[1].cause == "crash", pair[1].job.number)):
            if copy.cause == "crash":
                if copy in worker.running:
                    self._crash(worker)
                continue
            worker.running.remove(copy)
            worker.next_poll = None
            copy.job.succeeded |= copy.cause == "success"
            self.counts["timeouts"] += copy.cause == "timeout" and copy.job.arrival >= self.warmup
            if worker.cut:
                worker.unheard.append(copy)
            else:
                self._hear(copy)
        return bool(ending)

    def _hear_workers(self):
        for worker in self.workers:
            for copy in worker.copies:
                if copy.next_beat == self.now:
                    copy.next_beat += us(self.delivery.heartbeat)
                    copy.beat_unheard = True
            if worker.cut and worker.cut_until > self.now:
                continue
            worker.cut = False
            for copy in worker.unheard:
                self._hear(copy)
            worker.unheard.clear()
            for copy in worker.running:
                copy.acknowledged = self.delivery.ack == "early"
            for copy in worker.copies:
                if copy.beat_unheard:
                    copy.beat_unheard, copy.expires = False, self.now + us(self.delivery.lease)

    def _end_leases(self):
        self.leased = [copy for copy in self.leased if copy.current and not copy.acknowledged]
        for copy in [copy for copy in self.leased if copy.expires == self.now]:
            self._fail(copy, "expiry")

    def _crash(self, worker):
        self.counts["crashes"] += self.now >= self.warmup
        for copy in worker.copies:
            if not copy.acknowledged:
                self._fail(copy, "crash")
            elif copy.current:
                self._conclude(copy.job, "dropped")
        worker.running, worker.held, worker.unheard = [], [], []
        worker.up_at, worker.next_poll = self.now + us(worker.pool.restart), None

    def _begin(self, incident):
        if incident.kind in ("crash", "partition"):
            workers = [worker for worker in self.workers if worker.pool.name == incident.pool]
            if incident.kind == "crash":
                for worker in [worker for worker in workers if worker.up_at <= self.now][: incident.count]:
                    self._crash(worker)
            for worker in workers[: incident.count] if incident.kind == "partition" and incident.duration else []:
                worker.cut, worker.next_poll = True, None
                worker.cut_until = max(worker.cut_until, self.now + us(incident.duration))

    def _has_room(self, worker):
        if worker.up_at > self.now or worker.cut_until > self.now:
            return False
        if self.delivery.prefetch:
            return len(worker.held) < self.delivery.prefetch * worker.pool.concurrency
        return len(worker.running) < worker.pool.concurrency

    def _ready(self, queue):
        return [job for job in self.jobs if job.ready != NEVER and job.type.queue == queue]

    def _next_job(self, queue):
        types = list(self.scenario.job_types)
        rank = {
            "fifo": lambda job: 0,
            "lifo": lambda job: -job.ready,
            "sjf": lambda job: job.duration,
            "priority": lambda job: job.type.priority,
            "fair": lambda job: (types.index(job.type) - self.last_type[queue] - 1) % len(types),
        }[self.policy.order]
        job = min(self._ready(queue), key=lambda job: (rank(job), job.ready, job.number))
        self.last_type[queue] = types.index(job.type)
        job.ready, job.fresh = NEVER, False
        return job

    def _is_expired(self, job):
        return self.now - job.arrival > us(self.policy.limits.ttl)

    def _start_held(self, worker):
        while worker.held and len(worker.running) < worker.pool.concurrency:
            copy = worker.held.pop(0)
            worker.next_poll = None
            if not self._is_expired(copy.job):
                self._start(worker, copy)
            elif copy.current:
                copy.current = False
                self._conclude(copy.job, "dropped")

    def _pick(self):
        for worker in self.workers:
            self._start_held(worker)
        if any(i.kind == "stall" and us(i.at) <= self.now < us(i.at + i.duration) for i in self.scenario.incidents):
            return
        for number, workers in enumerate(self.pools):
            while True:
                queue = next((q for q in workers[0].pool.queues or self.queues if self._ready(q)), None)
                in_turn = workers[self.turns[number] :] + workers[: self.turns[number]]
                worker = next((w for w in in_turn if self._has_room(w) and w.next_poll in (None, self.now)), None)
                if queue is None or worker is None:
                    break
                job = self._next_job(queue)
                if self._is_expired(job):
                    self._conclude(job, "dropped")
                    continue
                self.turns[number], worker.next_poll = workers.index(worker) + 1, None
                beats = self.delivery.heartbeat if self.delivery.lease else None
                copy = Copy(job, self.now + us(self.delivery.lease), self.now + us(beats))
                self.leased.append(copy)
                worker.held.append(copy)
                self._start_held(worker)

    def _fate(self, job):
        kind, attempt = job.type, job.attempts
        if attempt <= job.failures:
            return "error"
        if job.luck(POISON) < kind.poison_rate:
            return kind.poison_effect
        if job.luck(CRASH, attempt) < kind.crash_rate:
            return "crash"
        if job.luck(HANG, attempt) < kind.hang_rate:
            return "hang"
        if kind.fault_duration is None:
            return "error" if job.luck(FAILURE, attempt) < kind.fail_rate else "success"
        return (
            "error"
            if job.luck(FAILURE) < kind.fail_rate and self.now < job.start + us(kind.fault_duration)
            else "success"
        )

    def _start(self, worker, copy):
        job = copy.job
        job.attempts += 1
        job.start = self.now if job.start is None else job.start
        twin = any(other.job is job for each in self.workers for other in each.running)
        self.counts["duplicates"] += (twin or job.succeeded) and job.arrival >= self.warmup
        copy.acknowledged, copy.cause = self.delivery.ack == "early" and not worker.cut, self._fate(job)
        work = int(job.duration / worker.pool.speed + 0.5)
        work = {"hang": NEVER, "crash": int(job.luck(CRASH_POINT, job.attempts) * work)}.get(copy.cause, work)
        lasts = us(worker.pool.overhead) + work
        if lasts > us(self.policy.timeout):
            lasts, copy.cause = us(self.policy.timeout), "timeout"
        copy.end = self.now + lasts
        worker.running.append(copy)

    def _settle(self):
        for queue in self.queues if self.policy.limits.max_queue is not None else []:
            ready = self._ready(queue)
            newest = sorted((job for job in ready if job.fresh), key=lambda job: (job.ready, job.number), reverse=True)
            for job in newest[: max(len(ready) - self.policy.limits.max_queue, 0)]:
                self._conclude(job, "dropped")
        for worker in self.workers:
            if self.delivery.poll and worker.next_poll in (None, self.now):
                worker.next_poll = self.now + us(self.delivery.poll) if self._has_room(worker) else None
        if self.now >= self.warmup:
            backlog = sum(job.arrival <= self.now and job.end is None for job in self.jobs)
            self.counts["backlog_max"] = max(self.counts["backlog_max"], backlog)


def _salt(*identity):
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "little")


def jobs_of(scenario, records, replication=0):
    """The engine's arrivals and durations, each with the key of its luck worked out from its source's identity."""
    salts = [_salt("type", job_type.name) for job_type in scenario.job_types] + [_salt("trace")] * bool(scenario.trace)
    injects = [("inject", us(each.at), each.type) for each in scenario.incidents if each.kind == "inject"]
    salts += [_salt(*identity, injects[: place + 1].count(identity)) for place, identity in enumerate(injects)]
    run_key = split_mix(split_mix(0, scenario.seed + 1), replication)
    jobs, counts = [], [0] * len(salts)
    by_arrival = sorted(range(len(scenario.trace)), key=lambda row: scenario.trace[row].at)
    for number, at, duration, kind, source in records[
        ["number", "arrived_us", "duration_us", "type", "source"]
    ].tolist():
        is_traced = salts[source] == _salt("trace")
        index = by_arrival[counts[source]] if is_traced else counts[source]
        counts[source] += 1
        key = split_mix(run_key, salts[source]) + index * 0xD1B54A32D192ED03
        failures = scenario.trace[index].failures if is_traced else 0
        jobs.append(Job(number, at, duration, scenario.job_types[kind], failures, key))
    return jobs
