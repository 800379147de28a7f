"""What an import leaves behind once its sources are gone. It is plain data, so a site can store it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field

from engine.importing.assembling import Origin
from engine.importing.backtest import Backtest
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
    def summary(self) -> Data:
        """What `import --json` adds to the trace's figures."""
        backtest = self.backtest.model_dump(mode="json")
        return {
            "incidents": self.replay["scenario"].get("incidents", []),
            "origins": [each.model_dump(mode="json") for each in self.origins],
            "unknowns": [each.model_dump(mode="json", exclude={"path"}) for each in self.unknowns],
            "backtest": backtest["rows"],
            "backtest_courses": backtest["courses"],
            "backtest_conclusion": self.backtest.conclusion,
        }
