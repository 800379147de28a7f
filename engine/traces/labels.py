"""The columns of words: statuses and job types. Each distinct word is looked at once."""

import re
import unicodedata
from enum import IntEnum

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.formats import ERRORS, EXIT_CODES
from engine.traces.mapping import key_of
from engine.traces.numbers import BLANKS
from engine.traces.tables import categories
from engine.traces.trace import UNTYPED
from engine.traces.values import Values
from engine.units import counted, listed

MAX_STATUSES = 1000
LONGEST_NAME = 120
_NOISE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")


class RowState(IntEnum):
    DONE = 0
    FAILED = 1
    RETRYING = 2  # Its last attempt failed, and another is to come.
    UNDER_WAY = 3
    CANCELLED = 4


_WORDS = {
    RowState.DONE: "success succeeded successful ok okay done complete completed finished passed pass processed "
    "skipped neutral delivered sent acked",
    RowState.FAILED: "failure failed fail error errored err exception dead died discarded discard exhausted timeout "
    "timedout crashed crash killed lost nodefail outofmemory oom startupfailure ko",
    RowState.RETRYING: "retry retrying retryable retried",
    RowState.UNDER_WAY: "pending queued enqueued received started running executing active waiting available scheduled "
    "delayed deferred created suspended paused prioritized waitingchildren inprogress processing snoozed",
    RowState.CANCELLED: "cancelled canceled revoked rejected stopped aborted expired",
}
_STATE_OF_WORD = {word: state for state, words in _WORDS.items() for word in words.split()}
_ERRORS = ERRORS.split()
_YES, _NO = {"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"}


def _cleaned(text: str) -> str:
    return " ".join(_NOISE.sub(lambda found: " " * (len(found[0]) == 1), unicodedata.normalize("NFC", text)).split())


def _word(text: str) -> str:
    text = unicodedata.normalize("NFKC", _cleaned(text)).casefold()
    return "" if text in BLANKS else re.sub(r"\.0+$|(?<!^)-|[^\w-]|_", "", text)


def _state(word: str, column: str) -> RowState | None:
    if not word:
        return RowState.DONE
    if column in ("failed", *_ERRORS):
        return RowState.DONE if word in _NO else RowState.FAILED
    if column in EXIT_CODES.split():
        return RowState.FAILED if word.strip("0") else RowState.DONE
    if word in _YES | _NO and (column in ("success", "succeeded", "ok") or not word.isdigit()):
        return RowState.DONE if word in _YES else RowState.FAILED
    if re.fullmatch("[2-5][0-9][0-9]", word):
        return RowState.FAILED if word >= "400" else RowState.DONE
    return _STATE_OF_WORD.get(word)


class _Words:
    """A column's `distinct` words, null among them, in order of first appearance."""

    def __init__(self, texts: pl.Series) -> None:
        texts = texts if isinstance(texts.dtype, pl.Categorical) else texts.cast(categories())
        self._places = texts.to_physical()
        firsts = self._places.arg_unique()
        self._seen = self._places.gather(firsts)
        self.distinct = texts.gather(firsts).cast(pl.String)

    def coded(self, codes: list[int]) -> pl.Series:
        """The column, with each of `distinct` replaced by its code."""
        if self._seen.to_list() == codes:
            return self._places.cast(pl.Int32)
        blank = max(self._seen.drop_nulls(), default=0) + 1
        table = pl.zeros(blank + 1, pl.Int32, eager=True).scatter(self._seen.fill_null(blank), list(map(int, codes)))
        return table.gather(self._places.fill_null(blank))


def read_states(values: Values, was_retried: pl.Series | None = None) -> pl.Series:
    """What the first status calls done, another may call failed. An error may be left from an earlier attempt."""
    first, *others = values.texts("status") or [values.text("status")]
    states = _states(first, values, is_first=True)
    for texts in others:
        said = _states(texts, values, is_first=False)
        overrules = (states == RowState.DONE) & said.is_in([RowState.FAILED, RowState.CANCELLED])
        if was_retried is not None and key_of(texts.name) in _ERRORS:
            overrules &= ~was_retried.fill_null(False)
        if count := int((overrules & (said == RowState.FAILED)).sum()):
            values.note("status", f'"{texts.name}" shows {counted(count, "failure")} that "{first.name}" does not.')
        states = said.zip_with(overrules, states)
    return states


def _states(texts: pl.Series, values: Values, is_first: bool) -> pl.Series:
    column = key_of(texts.name)
    if column in ("failed", *_ERRORS) and not values.mapping.failed:
        texts = texts.cast(pl.String).str.strip_chars().str.head(10).str.replace(r"(?s)^.{10}$", "yes")
    column_words = _Words(texts)
    distinct = column_words.distinct.fill_null("")
    if len(distinct) > MAX_STATUSES:
        if values.mapping.status:
            raise spec_error(("status",), f'"{texts.name}" has {len(distinct):,} different values, so it is no status')
        if is_first:
            values.note("status", f'"{texts.name}" has too many values to be a status, so it shows no failure.')
        return pl.zeros(len(texts), pl.Int32, eager=True)
    words = [_word(text) for text in distinct]
    states = [_state(word, column) for word in words]
    if column == "result" and not is_first:
        # A job may well return 404 or false.
        states = [_STATE_OF_WORD.get(word, RowState.DONE) for word in words]
    if values.mapping.failed:
        failed = {_word(text) for text in values.mapping.failed.split(",")}
        if is_first and not failed & set(words):
            values.note("failed", f'No value of "{texts.name}" was given as meaning failure.')
        states = [
            RowState.FAILED if word and word in failed else RowState.DONE if state is RowState.FAILED else state
            for word, state in zip(words, states, strict=True)
        ]
    elif strange := list(dict.fromkeys(word for word, state in zip(words, states, strict=True) if state is None)):
        if is_first and len(strange) > 1 and column != "result" and all(word.lstrip("-").isdigit() for word in strange):
            raise spec_error(
                ("failed",), f'"{texts.name}" holds codes ({listed(strange)}); list those that mean failure'
            )
        # The report is stored, and a column that is taken for the status may hold results.
        shown = f" ({listed(strange)})" if column in ("status", "state") and max(map(len, strange)) < 24 else ""
        values.note("failed", f'Unfamiliar values of "{texts.name}"{shown} do not count as failures.')
    return column_words.coded([state or RowState.DONE for state in states])


def read_types(texts: pl.Series, values: Values, most: int) -> tuple[pl.Series, tuple[str, ...]]:
    """Each job's index among the types, and their names in order of first appearance."""
    words = _Words(texts)
    distinct = words.distinct
    is_guess = not values.mapping.type and not values.columns.format
    if len(distinct) > most or (is_guess and len(distinct) > max(50, len(texts) / 2)):
        count = f'"{texts.name}" has {len(distinct):,} different values'
        if values.mapping.type:
            raise spec_error(
                ("type",), f"{count}, and the limit is {most:,} job types (QUEUELAB_MAX_JOB_TYPES sets it)"
            )
        values.note("type", f"{count}, too many for job types, so all jobs are of one type.")
        return pl.zeros(len(texts), pl.Int32, eager=True), (UNTYPED,)
    spellings: dict[str, dict[str | None, str]] = {}
    for text in distinct:
        name = UNTYPED if text in (None, "\\N") else _cleaned(text)[:LONGEST_NAME].strip()
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), {})[text] = name
    code_of = {text: code for code, alike in enumerate(spellings.values()) for text in alike}
    counts = dict(texts.alias("text").value_counts().rows()) if len(spellings) < len(distinct) else {}
    names = tuple(alike[max(alike, key=lambda text: counts.get(text, 0))] for alike in spellings.values())
    return words.coded([code_of[text] for text in distinct]), names
