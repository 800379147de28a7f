"""A small queue system that shares no code with the engine. It writes Celery's events, and tells what happened."""

import csv
import heapq
import json
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import numpy as np

import engine
from engine.importing.figures import Figures
from engine.importing.model import Model, read_sources
from engine.importing.source import Source
from engine.spec.trace import TraceMapping
from engine.traces.loader import TraceLoader

EPOCH = 1_800_000_000


@dataclass
class Task:
    rate: float = 0
    queue: str = "default"
    seconds: Callable = lambda dice, now: dice.expovariate(5)
    fails: Callable = lambda job, now: False
    fails_after: float = 0.02
    attempts: int = 1
    backoff: Callable = lambda retry, dice: 0
    timeout: float = np.inf
    then: Callable = lambda dice: ()
    chord: tuple | None = None  # How many are sent together, and the task that follows them.


@dataclass
class Job:
    id: int
    name: str
    sent: float
    dice: random.Random
    siblings: set | None = None
    first_start: float | None = None
    failures: int = 0
    luck: float = field(init=False)

    def __post_init__(self):
        self.luck = self.dice.random()


class ToySystem:
    """`workers` gives each worker's queue and slots."""

    def __init__(self, tasks, workers=None, seconds=600, seed=1):
        self.tasks, self.events, self._seed, self._ids, self._due = tasks, [], seed, count(), []
        self.lost, self.latencies, self._ready = Counter(), defaultdict(list), defaultdict(deque)
        self._free = {host: [queue, slots] for host, (queue, slots) in (workers or {"w@a": ("default", 4)}).items()}
        for name, task in tasks.items():
            dice, now = random.Random(f"{seed} {name}"), 0
            while task.rate and (now := now + dice.expovariate(task.rate)) < seconds:
                self._at(now, self._send_new, name)
        while self._due:
            self.now, _, action, arguments = heapq.heappop(self._due)
            action(*arguments)
            self._dispatch()

    def _at(self, time, action, *arguments):
        heapq.heappush(self._due, (time, next(self._ids), action, arguments))

    def _tell(self, kind, job, **fields):
        self.events.append({"type": f"task-{kind}", "uuid": str(job.id), "timestamp": EPOCH + self.now} | fields)

    def _send_new(self, name, parent=None):
        chord = self.tasks[name].chord
        siblings = set() if chord else None
        for place in range(chord[0] if chord else 1):
            dice = random.Random(f"{self._seed} {name} {parent.luck if parent else self.now} {place}")
            job = Job(next(self._ids), name, self.now, dice, siblings)
            if chord:
                siblings.add(job.id)
            self._send(job, 0, parent_id=parent and str(parent.id))

    def _send(self, job, wait, **fields):
        queue, eta = self.tasks[job.name].queue, EPOCH + self.now + wait if job.failures else None
        self._tell("sent", job, name=job.name, queue=queue, retries=job.failures, eta=eta, **fields)
        self._at(self.now + wait, self._ready[queue].append, job)

    def _dispatch(self):
        for host, worker in self._free.items():
            while worker[1] and self._ready[worker[0]]:
                job, worker[1] = self._ready[worker[0]].popleft(), worker[1] - 1
                task, job.first_start = self.tasks[job.name], job.first_start or self.now
                self._tell("started", job, hostname=host)
                seconds, fails = task.seconds(job.dice, self.now), task.fails(job, self.now)
                seconds = task.fails_after if fails else seconds
                self._at(self.now + min(seconds, task.timeout), self._end, job, worker, fails or seconds > task.timeout)

    def _end(self, job, worker, failed):
        task, worker[1] = self.tasks[job.name], worker[1] + 1
        job.failures += failed
        if failed and job.failures < task.attempts:
            self._tell("retried", job)
            self._send(job, task.backoff(job.failures, random.Random(f"{job.luck} {job.failures}")))
        elif failed:
            self._tell("failed", job)
            self.lost[job.name] += 1
        else:
            self._tell("succeeded", job)
            self.latencies[job.name].append(self.now - job.sent)
            for name in task.then(job.dice):
                self._send_new(name, job)
            if job.siblings:
                job.siblings.remove(job.id)
                if not job.siblings:
                    self._send_new(task.chord[1], job)

    def saved(self, folder):
        path = folder / "events.jsonl"
        path.write_text("".join(json.dumps(each) + "\n" for each in self.events))
        return path

    def as_table(self, folder, tick=1e-6):
        """A row for each job, which times only its last attempt."""
        rows = defaultdict(lambda: {"attempts": 0})
        columns = {"task-sent": "created_at", "task-started": "started_at"}
        for event in self.events:
            row, time = rows[event["uuid"]], f"{event['timestamp'] // tick * tick:.6f}"
            if event["type"] != "task-sent" or not row["attempts"]:
                row |= {columns.get(event["type"], "finished_at"): time, "status": event["type"].removeprefix("task-")}
            row["attempts"] += event["type"] == "task-started"
        with (path := folder / "jobs.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, list(next(iter(rows.values()))))
            table.writeheader()
            table.writerows(rows.values())
        return path

    def imported(self, folder, **figures):
        return Imported(self.saved(folder), **figures)


class Imported:
    def __init__(self, *paths, **figures):
        self.inputs = read_sources([Source(each.name, each) for each in paths], TraceMapping(), Figures(**figures))
        self.model = Model(self.inputs)
        self.data = self.model.replay({"file": "jobs"})
        self.scenario = self.data["scenario"]
        self.types = {each["name"]: each for each in self.scenario["job_types"]}
        self.today = engine.parse(engine.Experiment, self.data).policies[0]
        self.unknowns = " ".join(each.what for each in self.model.assembled.unknowns)

    def rules(self, name):
        return self.today.rules_for(self.types[name].get("queue", "default"), name)

    def run(self, data=None, replications=20, **changes):
        """Each of `changes` is a policy, as its differences from today."""
        data = data or self.data
        policies = [*data["policies"], *({"name": name, "extends": "today"} | keys for name, keys in changes.items())]
        experiment = engine.parse(engine.Experiment, data | {"policies": policies, "replications": replications})
        experiment._trace_loader = TraceLoader(given=self.inputs.trace)
        return engine.run(experiment)
