"""What an import leaves behind once its sources are gone. It is plain data, so a site can store it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field

from engine.importing.assembling import Origin
from engine.importing.backtest import Backtest, Course, Row
from engine.importing.facts import Findings
from engine.spec.errors import SpecError
from engine.spec.evidence import Unknown

if TYPE_CHECKING:
    from engine.importing.model import Inputs, Model

Data = dict[str, Any]


class Imported(BaseModel, frozen=True):
    sources: list[str]
    findings: list[Findings] = Field(description="What each source said, apart from its jobs.")
    replay: Data = Field(description="The experiment on the recorded jobs, whose one policy is `today`.")
    fit: Data | None = Field(description="The experiment on fitted jobs. None without a trace, or if it is refused.")
    origins: list[Origin]
    unknowns: list[Unknown]
    backtest: Backtest
    typed: Data = Field(default={}, description="The options that were given with the sources, to offer them again.")

    @classmethod
    def of(cls, inputs: "Inputs", model: "Model", source: Data, begin: Callable[[str], object] = len) -> Self:
        """`source` names the trace. `begin` is told of each long step. Raises SpecError."""
        begin("backtesting")
        replay, fit = model.replay(source), None
        if inputs.trace is not None:
            begin("fitting")
            try:
                fit = model.fit(source)
            except SpecError:
                fit = None  # The replay is of use without it.
        return cls(
            sources=list(inputs.names),
            findings=list(inputs.findings),
            replay=replay,
            fit=fit,
            origins=model.assembled.origins,
            unknowns=model.assembled.unknowns,
            backtest=model.backtest,
        )

    @property
    def summary(self) -> "Summary":
        return Summary.of(self.replay, self.origins, self.unknowns, self.backtest)


class Summary(BaseModel, frozen=True):
    """What `import --json` and the API add to the trace's figures."""

    incidents: list[Data] = Field(description="The outages and slowdowns that were found.")
    origins: list[Origin] = Field(description="Where each value came from.")
    unknowns: list[Data] = Field(description="What no source told.")
    backtest: list[Row]
    backtest_courses: list[Course]
    backtest_conclusion: str

    @classmethod
    def of(cls, experiment: Data, origins: list[Origin], unknowns: list[Unknown], backtest: Backtest) -> Self:
        return cls(
            incidents=experiment["scenario"].get("incidents", []),
            origins=origins,
            unknowns=[each.model_dump(mode="json", exclude={"path"}) for each in unknowns],
            backtest=backtest.rows,
            backtest_courses=backtest.courses,
            backtest_conclusion=backtest.conclusion,
        )
