"""Running experiments. The database is the record and the queue; Celery messages only tell workers to look at it."""

from experiments.execution.lifecycle import cancel, log_text
from experiments.execution.submission import KeyReusedError, submit
from experiments.execution.worker_status import worker_state

__all__ = ["KeyReusedError", "cancel", "log_text", "submit", "worker_state"]
