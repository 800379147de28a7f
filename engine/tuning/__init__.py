"""Finds the best cell of an experiment without running them all. `tune(engine.load(path))` gives the result."""

from collections.abc import Callable

from engine.spec.experiment import Experiment
from engine.tuning.result import TuningResult
from engine.tuning.space import Space

__all__ = ["Space", "TuningResult", "tune", "tune_space"]


def tune(experiment: Experiment, threads: int | None = None, budget: int | None = None) -> TuningResult:
    """Raises SpecError. `budget` is the most runs to spend, beside those that find the headroom."""
    return tune_space(Space(experiment, budget), threads)


def tune_space(
    space: Space, threads: int | None = None, progress: Callable[[float], None] | None = None
) -> TuningResult:
    from engine.runner.chunks import run_chunks
    from engine.tuning.tuner import Tuner

    def report(share: float) -> None:
        if progress:
            progress(tuner.share_done(share))

    tuner, result = Tuner(space), None
    while result is None:
        result = tuner.advance(run_chunks(tuner.batch, threads, report))
    return result
