from experiments.models.access import ApiToken, ShareLink
from experiments.models.experiment import Cell, Experiment, Status
from experiments.models.library import SavedPolicy, SavedScenario
from experiments.models.replay import ReplayQuestion
from experiments.models.sandbox import Sandbox, SandboxAction
from experiments.models.schedule import Schedule, ScheduledRun
from experiments.models.tally import Tally
from experiments.models.trace import Trace, TraceContent, TraceUse
from experiments.models.trace_import import FilePart, TraceImport
from experiments.models.work import Event, Piece, Worker

__all__ = [
    "ApiToken",
    "Cell",
    "Event",
    "Experiment",
    "FilePart",
    "Piece",
    "ReplayQuestion",
    "Sandbox",
    "SandboxAction",
    "SavedPolicy",
    "SavedScenario",
    "Schedule",
    "ScheduledRun",
    "ShareLink",
    "Status",
    "Tally",
    "Trace",
    "TraceContent",
    "TraceImport",
    "TraceUse",
    "Worker",
]
