"""An experiment's spec, for reading."""

from dataclasses import dataclass
from functools import cached_property

from django.utils.text import slugify

from engine import Experiment
from engine.explain.describe import describe_incident, describe_policy
from engine.files import dumps
from engine.spec.trace import TraceFile
from engine.traces.loader import uploads_of
from experiments.results.differences import show_values

MAX_LISTED = 50
MAX_TRACE_ROWS = 20
MAX_CHARACTERS = 100_000


def file_stem(name: str) -> str:
    """Safe in a header and on a command line."""
    return slugify(name)[:60].strip("-_") or "experiment"


@dataclass(frozen=True)
class SpecView:
    experiment: Experiment
    is_whole: bool = False  # A report cannot offer the file as a download, so it leaves nothing out.

    @property
    def policies(self) -> list[tuple[str, str]]:
        return [(policy.name, describe_policy(policy)) for policy in self.experiment.policies[:MAX_LISTED]]

    @property
    def incidents(self) -> list[str]:
        return [describe_incident(incident) for incident in self.experiment.scenario.incidents[:MAX_LISTED]]

    @property
    def varied(self) -> list[tuple[str, str]]:
        vary = self.experiment.model_dump(mode="json", include={"vary"})["vary"]
        return [(key, show_values(values)) for key, values in vary.items()]

    @property
    def lists_all(self) -> bool:
        return max(len(self.experiment.policies), len(self.experiment.scenario.incidents)) <= MAX_LISTED

    @cached_property
    def _file(self) -> tuple[str, str]:
        experiment, scenario = self.experiment, self.experiment.scenario
        if isinstance(scenario.trace, tuple) and len(scenario.trace) > MAX_TRACE_ROWS and not self.is_whole:
            scenario = scenario.model_copy(update={"trace": scenario.trace[:MAX_TRACE_ROWS]})
            experiment = experiment.model_copy(update={"scenario": scenario})
        return dumps(experiment)

    @property
    def text(self) -> str:
        return self._file[0] if self.is_whole else self._file[0][:MAX_CHARACTERS]

    @property
    def suffix(self) -> str:
        return self._file[1]

    @property
    def has_uploads(self) -> bool:
        return bool(uploads_of(self.experiment))

    @property
    def trace_paths(self) -> tuple[str, ...]:
        trace = self.experiment.scenario.trace
        return trace.paths if isinstance(trace, TraceFile) else ()

    @property
    def download_name(self) -> str:
        return file_stem(self.experiment.name) + (".zip" if self.has_uploads else self.suffix)

    @property
    def file_to_run(self) -> str:
        """For a reader of the report. Its text will not do without the uploaded trace, which only the download has."""
        return self.download_name if self.has_uploads else f"experiment{self.suffix}"

    @property
    def is_abridged(self) -> bool:
        trace = self.experiment.scenario.trace
        is_long = (isinstance(trace, tuple) and len(trace) > MAX_TRACE_ROWS) or len(self._file[0]) > MAX_CHARACTERS
        return is_long and not self.is_whole
