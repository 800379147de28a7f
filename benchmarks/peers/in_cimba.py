# mypy: ignore-errors
# Cimba compiles these methods, and its classes are typed only where it is installed.
"""Long-lived workers on a Store of job numbers. It measures the mean alone, which flatters it a little."""

import cimba as cb

from benchmarks.peers import BACKOFF_CAP, MAX_ATTEMPTS, WORKERS, Load

# Jobs in flight are kept in rings of this size.
RING = 1 << 16
SLEEPERS = 32


class Queue(cb.Model):
    rate: cb.Param[float] = 1.0
    fail_rate: cb.Param[float] = 0.0
    jobs: cb.Param[int] = 1
    ready: cb.Store[int]
    failed: cb.Store[int]
    arrived: cb.Array[float] = cb.Array(RING)
    duration: cb.Array[float] = cb.Array(RING)
    attempts: cb.Array[int] = cb.Array(RING)
    total: float = 0.0
    done: int = 0
    latency: cb.Output[float]

    @cb.process
    def source(self) -> None:
        for number in range(self.jobs):
            cb.hold(cb.random.exponential(1 / self.rate))
            job = number % RING
            self.arrived[job] = cb.now()
            self.duration[job] = cb.random.exponential(1.0)
            self.attempts[job] = 0
            self.ready.put(job)

    @cb.process(copies=WORKERS)
    def worker(self) -> None:
        while True:
            job = self.ready.get()
            cb.hold(self.duration[job])
            self.attempts[job] += 1
            if self.fail_rate == 0 or cb.random.uniform(0.0, 1.0) >= self.fail_rate:
                self.total += cb.now() - self.arrived[job]
                self.done += 1
            elif self.attempts[job] < MAX_ATTEMPTS:
                self.failed.put(job)

    @cb.process(copies=SLEEPERS)
    def backoff(self) -> None:
        while True:
            job = self.failed.get()
            cb.hold(min(2.0 ** (self.attempts[job] - 1), BACKOFF_CAP))
            self.ready.put(job)

    @cb.on_end
    def measure(self) -> None:
        self.latency = self.total / self.done


def mean_latency(load: Load, jobs: int) -> float:
    model = Queue()
    model.rate, model.fail_rate, model.jobs = load.rate, load.fail_rate, jobs
    results = cb.Experiment(model, replications=1, seed=1).run(workers=1, on_failure="raise")
    return float(results[model].latency.values.mean())
