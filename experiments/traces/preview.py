"""What the upload page shows of a file before it is saved: its first rows, the mapping, and what that gives."""

from dataclasses import dataclass, field
from typing import get_args

import polars as pl

from engine import SpecError
from engine.spec.trace import TimeUnit
from engine.traces.csv_table import SEPARATORS
from engine.traces.history import UNKNOWN
from engine.traces.mapping import CHOSEN_ROLES, NOT_READ, Columns
from engine.traces.reading import columns_of, open_table, read_table
from engine.traces.report import Report
from engine.traces.tables import TraceTable
from engine.traces.trace import Trace
from engine.units import NOTHING, show_time
from experiments.traces.library import Upload, options_from

ROWS_SHOWN = 6
COLUMNS_SHOWN = 40
CHARACTERS_SHOWN = 40
AUTOMATIC = "Automatic"
_UNITS = [(unit, unit) for unit in get_args(TimeUnit)]
_SETTINGS: dict[str, list[tuple[str, str]]] = {
    "time_unit": _UNITS,
    "duration_unit": _UNITS,
    "date_order": [("dmy", "Day first"), ("mdy", "Month first")],
    "decimal": [("point", "Point: 0.5"), ("comma", "Comma: 0,5")],
    "failed": [],
    "separator": [(name, name.capitalize()) for name in SEPARATORS],
    "sheet": [],
}


@dataclass(frozen=True)
class MappingOption:
    key: str
    label: str
    help: str
    value: str
    error: str
    choices: list[tuple[str, str]]  # With none, it is typed.


@dataclass
class Preview:
    texts: dict[str, str]
    is_cut: bool = False
    errors: dict[str, str] = field(default_factory=dict)  # By option. Under "", about the file.
    names: list[str] = field(default_factory=list)
    found: dict[str, list[str]] = field(default_factory=dict)
    headings: list[tuple[str, str]] = field(default_factory=list)  # A column, and what it is read as.
    rows: list[list[str]] = field(default_factory=list)
    report: Report | None = None
    jobs: list[list[str]] = field(default_factory=list)

    def refuse(self, error: SpecError) -> None:
        self.errors |= {problem.field: problem.message for problem in error.problems}

    def read(self, content: bytes) -> None:
        """Go as far as the file and the mapping allow, so that what is wrong can be seen and put right."""
        try:
            upload = options_from(self.texts)
            table = open_table(content, upload, self.is_cut)
            self.names = table.names
            columns = columns_of(table, upload)
            self.found = {role: [n for n in names if n in table.names] for role, names in columns.by_role.items()}
            self._show_rows(table, columns)
            trace, self.report = read_table(table, columns, upload)
            self.jobs = _first_jobs(trace)
        except SpecError as error:
            self.refuse(error)

    def _show_rows(self, table: TraceTable, columns: Columns) -> None:
        role_of = {name: role for role, names in columns.by_role.items() for name in names}
        names = sorted(table.names, key=lambda name: name not in role_of)[:COLUMNS_SHOWN]
        try:
            rows = next(table.batches(names, {}), pl.DataFrame()).head(ROWS_SHOWN).to_dicts() if names else []
        except pl.exceptions.PolarsError:
            return
        self.headings = [(name, role_of.get(name, "")) for name in names]
        self.rows = [[(row[name] or "")[:CHARACTERS_SHOWN] for name in names] for row in rows]

    def _option(self, key: str, choices: list[tuple[str, str]]) -> MappingOption:
        about = Upload.model_fields[key]
        texts = self.texts.get(key, ""), self.errors.get(key, "")
        return MappingOption(key, about.title or "", about.description or "", *texts, choices)

    @property
    def columns(self) -> list[MappingOption]:
        listed = [(NOT_READ, "None"), *((name, name) for name in self.names)]
        return [self._option(role, [("", self._automatic(role)), *listed]) for role in CHOSEN_ROLES]

    def _automatic(self, role: str) -> str:
        found = self.found.get(role, [])
        return AUTOMATIC if self.texts.get(role) else f"{AUTOMATIC}: {', '.join(found) or 'none'}"

    @property
    def settings(self) -> list[MappingOption]:
        return [self._option(key, choices and [("", AUTOMATIC), *choices]) for key, choices in _SETTINGS.items()]

    @property
    def problems(self) -> list[str]:
        titles = {key: f"{about.title}: " for key, about in Upload.model_fields.items()}
        return [titles.get(key, "") + message for key, message in self.errors.items()]


def _first_jobs(trace: Trace) -> list[list[str]]:
    return [
        [
            show_time(trace.at_us[job] / 1e6),
            NOTHING if trace.duration_us[job] == UNKNOWN else show_time(trace.duration_us[job] / 1e6),
            trace.types[trace.type[job]] or "job",
            str(trace.failures[job]),
        ]
        for job in range(min(len(trace), ROWS_SHOWN))
    ]
