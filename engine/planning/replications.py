"""How many replications a cell can get when the experiment does not say.

All is counted in simulated work and never in time, so that every machine chooses the same numbers.
"""

from engine.spec.errors import Problem
from engine.spec.experiment import Experiment
from engine.units import counted

# What a cell has had after each round, as long as it needs more.
STEPS = (10, 40, 200, 1000)
USUAL_REPLICATIONS = STEPS[0]
JOBS_PER_CELL = 10**8  # In the first round.
BUDGET = 2 * 10**7  # Of work, for all the later rounds together.
MIN_GROWTH = 1.5  # A smaller step would narrow no interval by much.


def first_replications(experiment: Experiment, largest_run: float) -> int:
    """As stated, or else 10 for runs of up to 10 million jobs, 3 for 30 million, and 1 above 50 million."""
    if experiment.replications is not None:
        return experiment.replications
    return max(1, min(USUAL_REPLICATIONS, int(JOBS_PER_CELL / max(largest_run, 1))))


def next_counts(had: int) -> list[int]:
    """What a cell that has had so many may be brought up to: the next step or, if the budget is short, less."""
    step = next((step for step in STEPS if step >= MIN_GROWTH * had), STEPS[-1])
    return [count for count in (*range(step, 100, -10), *range(min(step, 100), 0, -1)) if count >= MIN_GROWTH * had]


def possible_looks(first: int, work_per_run: float) -> int:
    most = first + BUDGET / work_per_run
    return 1 + sum(most >= MIN_GROWTH * had for had in (first, *(step for step in STEPS[:-1] if step > first)))


def fewer_than_usual(stated: int | None, replications: int) -> Problem | None:
    """What to tell someone who left the number out, and got fewer than they may expect."""
    if stated is not None or replications >= USUAL_REPLICATIONS:
        return None
    return Problem(
        ("replications",),
        f"The simulation is large, so the default is {counted(replications, 'run')} instead of "
        f"{USUAL_REPLICATIONS}. Set replications for {'narrower ' * (replications > 1)}intervals.",
    )
