"""Finds the jobs that a scenario's `trace` stands for, once for all the cells of a plan."""

from collections.abc import Callable
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import UUID

from engine.spec.errors import KeyPath, Problem, SpecError, spec_error
from engine.spec.experiment import Experiment
from engine.spec.scenario import Scenario
from engine.spec.trace import Replayed, TraceFile, TraceMapping, TraceRow, UploadedTrace
from engine.spec.values import MAX_SECONDS

if TYPE_CHECKING:
    from engine.traces.scenario_trace import ScenarioTrace
    from engine.traces.trace import Trace

TRACE: KeyPath = ("scenario", "trace")


def stored_name(upload: UUID) -> str:
    """What an uploaded trace is called when it lies beside an experiment file."""
    return f"{upload}.npz"


def _as_id(text: Any) -> UUID | None:
    try:
        return UUID(str(text).strip())
    except ValueError:
        return None


def uploads_of(experiment: Experiment) -> list[UUID]:
    """Every uploaded trace that it names, in its scenario or in `vary`."""
    listed = {key: values for key, values in experiment.vary.items() if isinstance(values, list)}
    named = [getattr(experiment.scenario.trace, "id", None), *listed.get("scenario.trace.id", ())]
    named += [table.get("id") for table in listed.get("scenario.trace", ()) if isinstance(table, dict)]
    return list(dict.fromkeys(filter(None, map(_as_id, named))))


class TraceLoader:
    """Files are read only given the `folder` of an experiment file, which a spec that came over HTTP never has."""

    library: ClassVar[Callable[[UUID], "Trace | None"] | None] = None  # The site sets it.

    def __init__(self, folder: Traversable | None = None, given: "Trace | None" = None) -> None:
        """A `given` trace stands for whichever file or upload a scenario names."""
        self._folder, self._given = folder, given
        self.files_read: list[str] = []
        self._found: dict[Any, tuple[Trace, list[Problem]]] = {}
        self._listed: list[tuple[tuple[TraceRow, ...], Trace]] = []

    def replay(self, scenario: Scenario) -> "ScenarioTrace | None":
        if not (source := scenario.trace):
            return None
        if isinstance(source, tuple):
            trace, remarks, how = self._of_rows(source), list[Problem](), Replayed()
        elif self._given is not None:
            trace, remarks, how = self._given, [], source
        else:
            key = source.model_dump_json(exclude=set(Replayed.model_fields))
            if key not in self._found:
                self._found[key] = self._read(source) if isinstance(source, TraceFile) else (self._uploaded(source), [])
            (trace, remarks), how = self._found[key], source
        if trace.last_arrival / scenario.load > MAX_SECONDS:
            raise spec_error(("scenario", "load"), "is so low that the trace would last for centuries")
        from engine.traces.scenario_trace import ScenarioTrace

        return ScenarioTrace(trace, how, scenario, remarks)

    def _of_rows(self, rows: tuple[TraceRow, ...]) -> "Trace":
        from engine.traces.trace import Trace

        # Cells share the very same rows, so comparing them is far quicker than hashing them.
        if not (self._listed and self._listed[0][0] == rows):
            self._listed = [(rows, Trace.of_rows(rows))]
        return self._listed[0][1]

    def _read(self, source: TraceFile) -> tuple["Trace", list[Problem]]:
        if self._folder is None:
            raise spec_error(
                (*TRACE, "file"), "a path is read only from an experiment file on the command line; "
                "upload the trace and give its id"
            )  # fmt: skip
        from engine.traces.reading import read_traces

        self.files_read += (str(self._folder / path) for path in source.paths)
        try:
            mapping = TraceMapping(**source.model_dump(include={*TraceMapping.model_fields}))
            trace, report = read_traces([self._folder / path for path in source.paths], mapping)
        except SpecError as error:
            raise SpecError(map(_in_scenario, error.problems)) from None
        return trace, [*map(_in_scenario, report.remarks())]

    def _uploaded(self, source: UploadedTrace) -> "Trace":
        path = (*TRACE, "id")
        if (upload := _as_id(source.id)) is None:
            raise spec_error(path, f"must be the id that an upload was given, not {source.id!r}")
        if self._folder is None:
            if TraceLoader.library and (trace := TraceLoader.library(upload)):
                return trace
            raise spec_error(path, "no uploaded trace has this id")
        from engine.traces.trace import Trace

        name = stored_name(upload)
        if not (self._folder / name).is_file():
            raise spec_error(path, f"download {name} from the trace's page, and put it beside the experiment file")
        try:
            return Trace.from_bytes((self._folder / name).read_bytes())
        except ValueError as error:
            raise spec_error(path, f"{name} {error}") from None


def _in_scenario(problem: Problem) -> Problem:
    return Problem((*TRACE, *(problem.path or ("file",))), problem.message)
