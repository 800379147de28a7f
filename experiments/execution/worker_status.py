"""How the workers and the queue stand."""

from typing import Literal

from engine import ENGINE_VERSION
from experiments.models import Worker


def worker_state(engine_version: str = ENGINE_VERSION) -> Literal["ready", "compiling", "absent"]:
    """Whether any worker can run experiments of that engine version."""
    workers = Worker.objects.alive().filter(engine_version=engine_version)
    compiling = list(workers.values_list("compiling", flat=True))
    return "absent" if not compiling else "compiling" if all(compiling) else "ready"
