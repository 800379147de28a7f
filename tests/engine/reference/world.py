"""Everything that a run consists of. Times are whole microseconds."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

NEVER = math.inf


def us(seconds):
    return NEVER if seconds is None else round(seconds * 1e6)


@dataclass(eq=False)
class Job:
    type: object
    arrival: int
    duration: int
    seed: int  # Of its random draws.
    key: object = None
    failures: int = 0
    parent: "Job | None" = None
    measured: bool = True
    number: int = -1
    delay: int = 0
    units: float = 1
    queue: str = ""
    rules: object = None
    due: float = NEVER  # When it joins its queue.
    not_before: int = 0  # The end of a countdown that a worker waits out.
    is_ready: bool = False
    joined: int = 0  # Its rank among the jobs that came under an order by key.
    readied: int = 0  # And among those that became ready.
    round: int = 0
    place: int = 0  # The time by which it stands in its queue.
    ready_since: int | None = None  # If it is first to stand further ahead than its time.
    keeps_place: bool = False
    fresh: bool = True  # Never delivered.
    replaced: "Job | None" = None
    attempts: int = 0
    used: int = 0  # Of its `max_attempts`.
    redeliveries: int = 0
    last_wait: int = 0
    succeeded: bool = False
    out_of_order: bool = False
    start: int | None = None
    end: int | None = None
    outcome: str = "unfinished"
    children: list = field(default_factory=list)


@dataclass(eq=False)
class Copy:
    """One delivery of a job."""

    job: Job
    worker: "Worker"
    queue: str
    rules: object
    delivered: int
    expires: float = NEVER
    next_beat: float = NEVER
    current: bool = True  # The broker still counts on it.
    acknowledged: bool = False
    is_spared: bool = False  # An older copy's acknowledgement was taken for its own.
    beat_unheard: bool = False
    blocks: bool = False
    charged: bool = False
    not_before: int = 0
    start: int | None = None
    end: float = NEVER
    cause: str = ""
    admitted: bool = False
    refused_by: list = field(default_factory=list)  # The meters of rates, each with the units that it was asked for.
    takes: float = 0  # From when it has its connection.
    not_over_before: int = 0
    call_end: int = 0  # Until when it burdens its dependency, even if it runs no longer.
    rest_of_call: int = 0


@dataclass(eq=False)
class Worker:
    pool: "Pool"
    state: str = "vacant"
    running: list = field(default_factory=list)
    held: list = field(default_factory=list)
    counting_down: list = field(default_factory=list)
    unheard: list = field(default_factory=list)
    resting: list = field(default_factory=list)  # When each slot that is out of use comes back.
    up_at: float = NEVER
    restarting: bool = False
    recycling: bool = False
    leaving: bool = False
    restart_by: float = NEVER
    leave_by: float = NEVER
    attempts: int = 0
    requests: list = field(default_factory=list)  # Its places in its pool's line.
    cut: bool = False
    cut_until: int = 0
    next_poll: int | None = None
    looked_at: int | None = None
    haste: int = 1  # So many of its waits make a whole poll interval.
    is_member: bool = False  # Of the group that shares the partitions.
    is_overdue: bool = False  # It runs a partition's job whose lease has ended.
    session_end: float = NEVER

    @property
    def copies(self):
        return self.running + self.held + self.counting_down + self.unheard

    @property
    def free_slots(self):
        return self.pool.spec.concurrency - len(self.running) - len(self.resting)

    @property
    def is_stopping(self):
        return self.restarting or self.recycling or self.leaving

    @property
    def is_fetching(self):
        return self.state == "up" and not (self.cut or self.is_stopping)


@dataclass(eq=False)
class Pool:
    spec: object
    queues: list
    places: list = field(default_factory=list)  # A new worker takes the first that is vacant. Turns go by place.
    members: list = field(default_factory=list)  # Oldest first, without those that are leaving.
    turn: int = 0
    queue_turn: int = 0
    line: list = field(default_factory=list)
    busy_time: int = 0
    changed_at: float = -NEVER  # When its group last changed.

    @property
    def workers(self):
        return [worker for worker in self.places if worker.state != "vacant"]


class World:
    def __init__(self, scenario, policy, seed, coming):
        self.scenario, self.policy, self.seed = scenario, policy, seed
        self.now, self.warmup = 0, us(scenario.warmup)
        self.types = {each.name: each for each in scenario.job_types}
        self.coming, self.jobs = list(coming), []
        self.incidents = list(scenario.incidents)  # Those that have not begun.
        routes = [(name, policy.routes.get(name, each.queue)) for name, each in self.types.items()]
        for name, queue in routes:  # The list grows as retry queues are found.
            if (route := (name, policy.rules_for(queue, name).retry.queue or queue)) not in routes:
                routes.append(route)
        self.queues = list(dict.fromkeys(queue for _, queue in routes))
        self.types_of = {queue: [name for name, each in routes if each == queue] for queue in self.queues}
        self.rules = {queue: policy.rules_for(queue) for queue in self.queues}
        self.pools = [
            Pool(spec, [queue for queue in spec.queues or self.queues if queue in self.queues])
            for spec in scenario.pools
        ]
        self.workers = []  # Of all pools, by place.
        self.scalers = []
        self.sweeps = None
        self.ticks = 0  # Of the timer that ends waits in line.
        self.current = []  # The copies that the broker counts on.
        self.limits = {}
        self.meters = {}
        self.held_back = []  # A worker and some limits that it waits for, longest first.
        self.calls = {each.name: [] for each in scenario.dependencies}
        self.callers = {each.name: [] for each in scenario.dependencies}  # Those that wait for a connection.
        self.holders = {}  # Of each type and key, under `unique`.
        self.last_type = dict.fromkeys(self.queues, -1)
        self.round = Counter()  # Of each queue, under fair_keys.
        self.last_rounds = {queue: Counter() for queue in self.queues}  # In which each key has a job.
        self.ranks = count()
        self.counts = Counter()
        self.sizes = []  # Whenever they may have changed: the time, and each pool's workers.

    def count(self, metric, job=None):
        self.counts[metric] += job.measured and job.arrival >= self.warmup if job else self.now >= self.warmup

    def during(self, kind):
        incidents = sorted((each for each in self.scenario.incidents if each.kind == kind), key=lambda each: each.at)
        return [each for each in incidents if us(each.at) <= self.now < us(each.at + each.duration)]

    @property
    def running(self):
        return [copy for worker in self.workers for copy in worker.running]
