"""Each kind of fault: the sizes at which it is tried, and what it does to a scenario."""

from engine.auditing.faults.base import Fault, Strike, time_limits
from engine.auditing.faults.of_dependencies import ASSUMED, Hang, OfDependency, Outage, Slowdown
from engine.auditing.faults.of_jobs import LongJob, Poison
from engine.auditing.faults.of_traffic import Burst, Load, NoFault, NoisyKey
from engine.auditing.faults.of_workers import Crash, Deploy, LostWorkers, OfPool, ScaleDown
from engine.auditing.faults.pairs import DeployInHang, DeployInOutage, LoadWithLostWorker

__all__ = [
    "ASSUMED",
    "Burst",
    "Crash",
    "Deploy",
    "DeployInHang",
    "DeployInOutage",
    "Fault",
    "Hang",
    "Load",
    "LoadWithLostWorker",
    "LongJob",
    "LostWorkers",
    "NoFault",
    "NoisyKey",
    "OfDependency",
    "OfPool",
    "Outage",
    "Poison",
    "ScaleDown",
    "Slowdown",
    "Strike",
    "time_limits",
]
