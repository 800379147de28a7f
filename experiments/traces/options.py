"""The upload page's boxes: one for each flag of `queuelab import`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from engine import SpecError
from engine.importing.figures import Figures
from engine.presets import NAMES, preset
from engine.spec.trace import TimeUnit, TraceMapping
from engine.traces.csv_table import SEPARATORS
from experiments.builder.controls import Texts
from experiments.builder.schema import table_for
from experiments.traces.library import Upload
from experiments.traces.typed_figures import with_unit

_UNITS = [(unit, unit) for unit in get_args(TimeUnit)]
_CHOICES: dict[str, list[tuple[str, str]]] = {
    "time_unit": _UNITS,
    "duration_unit": _UNITS,
    "date_order": [("dmy", "Day first"), ("mdy", "Month first")],
    "decimal": [("point", "Point: 0.5"), ("comma", "Comma: 0,5")],
    "separator": [(name, name.capitalize()) for name in SEPARATORS],
    "system": [(name, preset(name).title) for name in NAMES],
}
_NOT_COLUMNS = {"failed": "the usual words", "sheet": "the longest"}
_EXAMPLES = {
    "rate": "e.g. 300/min",
    "run_p50": "e.g. 400ms",
    "run_p95": "e.g. 2s",
    "fail_rate": "e.g. 2%",
    "retry_waits": "e.g. 10s, 1m, 10m",
}


@dataclass(frozen=True)
class Option:
    key: str
    label: str
    help: str
    value: str
    choices: list[tuple[str, str]]  # With none, it is typed.
    placeholder: str
    is_column: bool

    @property
    def flag(self) -> str:
        """The importer's messages call it this."""
        return f"--{self.key}".replace("_", "-")


def _option(key: str, value: object) -> Option:
    about, choices = Upload.model_fields[key], _CHOICES.get(key, [])
    is_column = key in TraceMapping.model_fields and not choices and key not in _NOT_COLUMNS
    placeholder = "automatic" if is_column else (_NOT_COLUMNS | _EXAMPLES).get(key, "")
    return Option(key, about.title or "", about.description or "", str(value), choices, placeholder, is_column)


def texts_of(given: Mapping[str, object]) -> dict[str, str]:
    """Stored options, as they would be typed."""
    boxes = table_for(Figures).controls
    texts = Texts()
    for key in given.keys() & boxes.keys():
        boxes[key].write(given[key], key, texts)
    return {key: str(value) for key, value in given.items()} | {
        key: with_unit(key, texts.get(key, "")) for key in texts
    }


def form_of(values: Mapping[str, object]) -> dict[str, object]:
    context: dict[str, object] = {"name": values.get("name", "")}
    for group, kind in ("mapping", TraceMapping), ("figures", Figures):
        context[group] = [_option(key, values.get(key, "")) for key in kind.model_fields]
        context[f"has_{group}"] = any(values.get(key) for key in kind.model_fields)
    return context


def in_words(error: SpecError) -> list[str]:
    """Each problem, under the label of the box that settles it."""
    titles = {key: f"{about.title}: " for key, about in Upload.model_fields.items()} | {"file": "A file "}
    return [titles.get(each.field, "") + each.message for each in error.problems]
