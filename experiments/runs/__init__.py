"""Running experiments. The database is the record and the queue; Celery messages only tell workers to look at it."""

from experiments.runs.lifecycle import cancel, log_text
from experiments.runs.overview import worker_state
from experiments.runs.submission import KeyReusedError, submit

__all__ = ["KeyReusedError", "cancel", "log_text", "submit", "worker_state"]
