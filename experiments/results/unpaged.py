"""A result that is in memory, read whole: for the offline report, and for Python."""

from collections.abc import Iterator

from engine import Experiment, Result
from engine.planning.grid import Grid
from engine.tuning import TuningResult
from engine.tuning.finalists import Finalists
from experiments.results.charts import Chart
from experiments.results.charts.cells import SERIES
from experiments.results.choices import Choices
from experiments.results.points import CellsInMemory
from experiments.results.reading import Reading
from experiments.results.tuning import TuningView

MAX_ROWS = 300


class Unpaged(Reading):
    rows_a_page = MAX_ROWS
    verdicts_a_page = 100

    @property
    def over_time(self) -> list[Chart]:
        return [self.chart_over_time(name) for name in SERIES if self.varies(name)]


def grid_of(result: Result, experiment: Experiment) -> Grid:
    return Finalists(experiment, result.search) if isinstance(result, TuningResult) else Grid(experiment)


def charts_of(result: Result, experiment: Experiment) -> list[Chart]:
    found = result.model_dump(exclude={"cells", "best"})
    cells = CellsInMemory(result)
    reading = Unpaged(grid_of(result, experiment), cells, found["verdicts"], found["answers"], Choices({}))

    def charts() -> Iterator[Chart | None]:
        yield TuningView(reading, found).chart if isinstance(result, TuningResult) else reading.overview[0]
        yield from (*reading.breakdowns, *reading.distributions, *reading.over_time)

    return [*filter(None, charts())]
