"""Short ways to run the engine in a test."""

from types import SimpleNamespace

import numpy as np

import engine
from engine.kernel.codes import Feature, JobState
from engine.metrics import METRICS
from engine.runner.arrays import copied, joined, taken, view
from engine.runner.initial_state import InitialState
from engine.runner.memory import Memory
from engine.runner.partial_result import PartialResult
from engine.runner.series import edges_us
from engine.runner.simulator import Simulator
from engine.runner.sources import WorkloadTables


def experiment(scenario, *policies, **keys):
    named = [{"name": f"p{number}"} | policy for number, policy in enumerate(policies or [{}])]
    return engine.parse(engine.Experiment, {"replications": 1, "scenario": scenario, "policies": named} | keys)


def result(scenario, *policies, **keys):
    return engine.run(experiment(scenario, *policies, **keys))


def metrics(scenario, policy=None, **keys):
    return SimpleNamespace(**result(scenario, policy or {}, **keys).cells[0].metrics)


def trace(*rows, **scenario):
    """A scenario from rows of (at, duration), then perhaps failures and a type."""
    return {"trace": [dict(zip(("at", "duration", "failures", "type"), row, strict=False)) for row in rows]} | scenario


class Run:
    """One run of one cell: a record of each job by number and, if asked, its event log.

    It uses the checked build, unless it is given a simulator. `prepare` may change the state at time 0.
    """

    def __init__(self, scenario, policy=None, replication=0, logged=False, simulator=None, features=0, prepare=None):
        plan = scenario if isinstance(scenario, engine.Plan) else engine.plan(experiment(scenario, policy or {}))
        self.setup, outputs = plan.cells[0].setup, Feature.RECORDS | Feature.LOG * logged
        self.simulator = simulator = simulator or Simulator("checked")
        self.state, self.partial = (
            simulator.state,
            PartialResult.blank(types=len(self.setup.resolved.job_types), has_series=True),
        )
        simulator.load(WorkloadTables(self.setup.resolved))
        simulator.write_to(self.partial)
        simulator.draw(replication)
        edges = edges_us(self.setup.resolved)
        simulator.start(InitialState(self.setup, plan.jobs_per_run[0], edges, more_features=features), outputs)
        if prepare:
            prepare(self.state)
        records, log = [], []

        def drain(share):
            records.append(copied(simulator.take_records()))
            log.append(copied(simulator.take_log()))

        simulator.advance(drain, outputs=outputs)
        jobs = joined(*records, simulator.live_records())
        self.jobs, self.log = taken(jobs, jobs["number"].argsort()), joined(*log)
        self.events, self.end_us = self.state.run.events, self.state.run.now_us
        simulator.measure()
        figures = view(self.state.figures)[: len(METRICS)].tolist()
        self.metrics = {name: None if np.isnan(x) else x for name, x in zip(METRICS, figures, strict=True)}


def ends(scenario, policy=None):
    """When each job was done, or None."""
    return [job["ended_us"] / 1e6 if job["state"] == JobState.DONE else None for job in Run(scenario, policy).jobs]


class _JunkMemory(Memory):
    def _allocate(self, rows, dtype):
        return np.full(rows * dtype.itemsize, 0x5A, np.uint8).view(dtype)


class Tight(Simulator):
    """Its tables have no row to spare and are full of junk, so they grow all the time and any wrong margin shows."""

    slice_events = 50

    def __init__(self, build="checked", limits=None):
        super().__init__(build, limits)

    def _new_memory(self):
        return _JunkMemory(self.state, max_bytes=0, spare_rows=0)


class Streaming(Simulator):
    """Draws all but the smallest workloads as the run goes."""

    max_kept_jobs = 0
