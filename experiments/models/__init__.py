from experiments.models.access import ApiToken, ShareLink
from experiments.models.experiment import Cell, Experiment, Status
from experiments.models.library import SavedPolicy, SavedScenario
from experiments.models.tally import Tally
from experiments.models.work import Event, Piece, Worker

__all__ = [
    "ApiToken",
    "Cell",
    "Event",
    "Experiment",
    "Piece",
    "SavedPolicy",
    "SavedScenario",
    "ShareLink",
    "Status",
    "Tally",
    "Worker",
]
