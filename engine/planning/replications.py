"""How many replications an experiment gets when it does not say. Every caller gets the number from here."""

from engine.spec.errors import Problem
from engine.spec.experiment import Experiment
from engine.units import counted

USUAL_REPLICATIONS = 10
# Counted in simulated jobs and never in time, so that every machine chooses the same number.
JOBS_PER_CELL = 10**8


def replications_for(experiment: Experiment, largest_run: float) -> int:
    """As stated, or else 10 for runs of up to 10 million jobs, 3 for 30 million, and 1 above 50 million."""
    if experiment.replications is not None:
        return experiment.replications
    return max(1, min(USUAL_REPLICATIONS, int(JOBS_PER_CELL / max(largest_run, 1))))


def fewer_than_usual(stated: int | None, replications: int) -> Problem | None:
    """What to tell someone who left the number out, and got fewer than they may expect."""
    if stated is not None or replications >= USUAL_REPLICATIONS:
        return None
    return Problem(
        ("replications",),
        f"The runs are large, so the default is {counted(replications, 'replication')} instead of "
        f"{USUAL_REPLICATIONS}. Set replications for {'narrower ' * (replications > 1)}intervals.",
    )
