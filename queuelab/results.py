"""Results for scripts and notebooks: the answer, a data frame, and the site's charts."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

import engine
from engine.planning.cells import short_keys, show_value
from engine.results.markdown import markdown
from engine.results.tables import conclusions

if TYPE_CHECKING:
    import polars as pl
    from plotly.graph_objects import Figure

    from engine.auditing.result import AuditResult as AuditData  # noqa: F401
    from engine.tuning.result import TuningResult as TuningData  # noqa: F401
    from experiments.results.charts import Chart

Data = TypeVar("Data", bound=engine.Result)
Row = dict[str, Any]
MAX_REPR = 600


class _Shown(Generic[Data]):
    """`data` has every figure, as the command's JSON does. Its keys can also be read from here, as `result.cells`."""

    def __init__(self, experiment: engine.Experiment, data: Data) -> None:
        self.experiment, self.data = experiment, data

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "data":
            raise AttributeError(name)
        return getattr(self.data, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self.data).model_fields]

    @property
    def answer(self) -> str:
        """What to do, in words."""
        return "\n".join(each.text for each in conclusions(self.data))

    def __repr__(self) -> str:
        answer = self.answer
        return f"<{type(self).__name__} {self.experiment.name!r}: {answer[:MAX_REPR]}{'…' * (len(answer) > MAX_REPR)}>"

    def to_markdown(self) -> str:
        return markdown(self.experiment, self.data)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def to_json(self) -> str:
        return self.data.model_dump_json()

    def to_frame(self, by_type: bool = False) -> "pl.DataFrame":
        """A row for each cell, with its `vary` values and metrics. With `by_type`, one for each of its job types."""
        labels, rows = short_keys(list(self.experiment.vary)), []
        for cell in self.data.cells:
            values = {
                key if labels[key] in {"cell", "policy", "type", *cell.metrics} else labels[key]: value
                for key, value in cell.values.items()
            }
            row: Row = {"cell": cell.name, "policy": cell.policy, **values}
            if by_type:
                rows += [row | {"type": name} | figures for name, figures in cell.by_type.items()]
                continue
            row |= {"meets_requirements": cell.meets_requirements, "overloaded": cell.overloaded}
            ends = {
                f"{name}_{end}": (cell.intervals[name] or (None, None))[place]
                for name in cell.metrics
                for place, end in enumerate(("low", "high"))
            }
            rows.append(row | {"replications": cell.replications} | cell.metrics | ends)
        return _frame(rows)

    def _charts(self) -> list["Chart"]:
        from experiments.results.unpaged import charts_of

        return charts_of(self.data, self.experiment)

    def charts(self) -> dict[str, "Figure"]:
        """The charts of the result's page, by their titles."""
        from plotly.graph_objects import Figure

        figures = {}
        for chart in self._charts():
            figures[chart.title] = figure = Figure(chart.data, chart.layout)
            figure.update_layout(title=chart.title, template="plotly_white")
        return figures


def _frame(rows: list[Row]) -> "pl.DataFrame":
    """A column that mixes numbers with text or tables, as `vary` may, becomes text."""
    import polars as pl

    columns: dict[str, pl.Series] = {}
    for name in rows[0] if rows else ():
        values = [row[name] for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if kinds <= {int, float} and kinds != {int}:
            columns[name] = pl.Series(values, dtype=pl.Float64, strict=False)
        else:
            is_plain = kinds in ({int}, {bool}, {str})
            columns[name] = pl.Series(values if is_plain else [*map(show_value, values)])
    return pl.DataFrame(columns)


class Result(_Shown[engine.Result]):
    """Of `run`."""


class TuningResult(_Shown["TuningData"]):
    """Its cells are the finalists. `best` is one of them, or None."""


class AuditResult(_Shown["AuditData"]):
    """`passed` says whether the set-up survives what it must."""

    def to_markdown(self) -> str:
        from engine.auditing.tables import audit_markdown

        return audit_markdown(self.experiment.name, self.data)

    def to_frame(self, by_type: bool = False) -> "pl.DataFrame":
        """A row for each finding, the worst first. With `by_type`, each job type's figures with no fault."""
        if by_type:
            return super().to_frame(by_type)
        keys = ["fault", "target", "unit", "holds_at", "breaks_at", "aim", "is_safe", "breaks", "recovers", "recovery"]
        return _frame(
            [
                {key: getattr(each, key) for key in keys}
                | {"text": each.text, "remedy": each.remedy.settings if each.remedy else None}
                for each in self.data.findings
            ]
        )

    def _charts(self) -> list["Chart"]:
        from experiments.results.charts.findings import margins

        return [margins(self.data.findings)]
