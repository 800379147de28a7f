"""Short ways to run the engine in a test."""

from types import SimpleNamespace

import numpy as np

import engine
from engine.kernel.entry import take_step
from engine.kernel.tables import SINGLE_ROWS, TABLES
from engine.runner.initial_state import InitialState
from engine.runner.series import edges_us
from engine.runner.simulator import Simulator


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
    """One run of one cell, with its jobs and, if asked, its event log."""

    def __init__(self, scenario, policy=None, replication=0, logged=False, simulator=None):
        plan = engine.plan(experiment(scenario, policy or {}))
        self.setup = plan.cells[0].setup
        self.simulator = simulator = simulator or Simulator()
        simulator.load(self.setup.resolved)
        simulator.draw(replication)
        simulator.start(InitialState(self.setup, plan.jobs_per_run[0], edges_us(self.setup.resolved)), logged)
        simulator.advance(logged=logged)
        simulator.measure()
        self.arrivals = simulator.table("arrivals")[: simulator.jobs].copy()
        self.jobs = simulator.table("jobs")[: simulator.state["arrived"]].copy()
        self.log = simulator.take_log()
        self.events = int(simulator.state["events"])
        figures = simulator.table("figures")[: len(engine.metrics.METRICS)].tolist()
        self.metrics = {
            name: None if np.isnan(x) else x for name, x in zip(engine.metrics.METRICS, figures, strict=True)
        }


def ends(scenario, policy=None):
    """When each job was done, or None."""
    jobs = Run(scenario, policy).jobs
    return [job["ended_us"] / 1e6 if job["state"] == engine.kernel.codes.JobState.DONE else None for job in jobs]


class _CheckedRow:
    def __init__(self, table, index):
        vars(self).update(_table=table, _index=index)

    def __getattr__(self, name):
        return self._table.checked(self._index)[name][self._index].item()

    def __setattr__(self, name, value):
        # NumPy refuses a Python integer that does not fit the field.
        self._table.checked(self._index)[name][self._index] = value


class _CheckedTable:
    def __init__(self, name, array):
        self.name, self.array = name, array

    def checked(self, index):
        assert 0 <= index < len(self.array), f"{self.name}[{index}] is outside its {len(self.array)} rows"
        return self.array

    def __getitem__(self, index):
        return _CheckedRow(self, index) if self.array.dtype.names else self.checked(index)[index].item()

    def __setitem__(self, index, value):
        self.checked(index)[index] = value


class _State:
    def __init__(self, simulator, uses):
        self.simulator, self.uses = simulator, uses

    def __getattr__(self, name):
        table = _CheckedTable(name, self.simulator.table(name))
        vars(self)[name] = table[0] if name in SINGLE_ROWS else table
        return vars(self)[name]


class Uncompiled(Simulator):
    """Runs the kernel as plain Python, with bounds checks and with junk in every row that it has not yet written."""

    def _call(self, uses, step):
        return take_step(_State(self, uses), step)

    def _reserve(self, name, rows, kept=0):
        before = self._tables.get(name)
        count = super()._reserve(name, rows, kept)
        if self._tables[name] is not before:
            self._tables[name].view(np.uint8)[kept * TABLES[name].dtype.itemsize :] = 0x5A
        return count
