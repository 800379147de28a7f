"""The columns that say how a job ended. Each distinct word is looked at once."""

import re
import unicodedata
from enum import IntEnum

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.formats import ERRORS, EXIT_CODES, FAILURE_FLAGS, SUCCESS_FLAGS
from engine.traces.mapping import is_usual, status_key, words_of
from engine.traces.names import Words, cleaned
from engine.traces.numbers import BLANKS
from engine.traces.values import Values
from engine.units import listed

MAX_STATUSES = 1000
MAX_SAMPLED_STATUSES = 12


class RowState(IntEnum):
    DONE = 0
    FAILED = 1
    RETRYING = 2  # Its last attempt failed, and another is to come.
    UNDER_WAY = 3
    CANCELLED = 4


_WORDS = {
    RowState.DONE: "success succeed succeeded successful ok okay done complete completed finished passed pass "
    "processed skipped neutral delivered sent acked",
    RowState.FAILED: "failure failed fail error errored err exception dead died discarded discard exhausted timeout "
    "timedout crashed crash killed lost nodefail bootfail outofmemory oom startupfailure ko",
    RowState.RETRYING: "retry retrying retryable retried",
    RowState.UNDER_WAY: "pending queued enqueued received started running executing active waiting available scheduled "
    "delayed deferred created suspended paused prioritized waitingchildren inprogress processing snoozed",
    RowState.CANCELLED: "cancelled canceled revoked rejected stopped aborted expired",
}
_STATE_OF_WORD = {word: state for state, words in _WORDS.items() for word in words.split()}
_TIMEOUTS = ("timeout", "timedout")
_ERRORS, _FLAGS = ERRORS.split(), FAILURE_FLAGS.split()
_YES, _NO = {"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"}
_STATUS_WORDS = {"status", "state", "outcome", "conclusion", "result"}


def _word(text: str) -> str:
    # Slurm says who cancelled a job.
    text = re.sub(r" by \d+$", "", unicodedata.normalize("NFKC", cleaned(text)).casefold())
    return "" if text in BLANKS else re.sub(r"\.0+$|(?<!^)-|[^\w-]|_", "", text)


def _meaning(column: str) -> str:
    """The usual name for a column of its kind, so that "render_failed" is read as "failed" is."""
    if is_usual(column):
        return status_key(column)
    words = set(words_of(column))
    meant = [key for key in (*_FLAGS, "error", *SUCCESS_FLAGS.split()) if key in words]
    return meant[0] if len(meant) == 1 and not words & {"no", "not", "without", *_STATUS_WORDS} else ""


def _state(word: str, column: str) -> RowState | None:
    if not word:
        return RowState.DONE
    if column in (*_FLAGS, *_ERRORS):
        return RowState.DONE if word in _NO else RowState.FAILED
    if column in EXIT_CODES.split():
        return RowState.FAILED if word.strip("0") else RowState.DONE
    if word in _YES | _NO and (column in SUCCESS_FLAGS.split() or (column and not word.isdigit())):
        return RowState.DONE if word in _YES else RowState.FAILED
    if re.fullmatch("[2-5][0-9][0-9]", word):
        return RowState.FAILED if word >= "400" else RowState.DONE
    return _STATE_OF_WORD.get(word)


def read_states(values: Values, was_retried: pl.Series | None = None) -> tuple[pl.Series, pl.Series]:
    """Each row's state, and whether it timed out.

    What the first status calls done, another may call failed. An error may be left from an earlier attempt.
    """
    if not (columns := values.texts("status")):
        return pl.zeros(values.frame.height, pl.Int8, eager=True), values.nulls(pl.Boolean)
    first, *others = columns
    states, timed_out = _states(first, values, is_first=True)
    for texts in others:
        said, _ = _states(texts, values, is_first=False)
        overrules = (states == RowState.DONE) & said.is_in([RowState.FAILED, RowState.CANCELLED])
        if was_retried is not None and status_key(texts.name) in _ERRORS:
            overrules &= ~was_retried.fill_null(False)
        count = int((overrules & (said == RowState.FAILED)).sum())
        values.remarks.count("status", f'"{texts.name}" shows ', count, "failure", f' that "{first.name}" does not.')
        states = said.zip_with(overrules, states)
    return states, timed_out


def _states(texts: pl.Series, values: Values, is_first: bool) -> tuple[pl.Series, pl.Series]:
    column, note, format = _meaning(texts.name), values.remarks.note, values.columns.format
    if column in (*_FLAGS, *_ERRORS) and not values.mapping.failed:
        texts = texts.cast(pl.String).str.strip_chars().str.head(10).str.replace(r"(?s)^.{10}$", "yes")
    column_words = Words(texts)
    distinct = column_words.distinct.fill_null("")
    if len(distinct) > MAX_STATUSES:
        if "status" in values.columns.chosen:
            raise spec_error(("status",), f'"{texts.name}" has {len(distinct):,} different values, so it is no status')
        if is_first:
            note("status", f'"{texts.name}" has too many values to be a status, so it shows no failure.')
        return pl.zeros(len(texts), pl.Int8, eager=True), values.nulls(pl.Boolean)
    words = [_word(text) for text in distinct]
    states = [
        RowState.RETRYING if format and word and word == format.retrying else _state(word, column) for word in words
    ]
    if column == "result" and not is_first:
        # A job may well return 404 or false.
        states = [_STATE_OF_WORD.get(word, RowState.DONE) for word in words]
    if values.mapping.failed:
        failed = {_word(text) for text in values.mapping.failed.split(",")}
        values.met_failed |= bool(failed & set(words))
        states = [
            RowState.FAILED if word and word in failed else RowState.DONE if state is RowState.FAILED else state
            for word, state in zip(words, states, strict=True)
        ]
    elif strange := sorted({word for word, state in zip(words, states, strict=True) if state is None}):
        are_codes = all(word.lstrip("-").isdigit() or word in _YES | _NO for word in strange)
        if is_first and len(strange) > 1 and column != "result" and are_codes:
            raise spec_error(
                ("failed",), f'"{texts.name}" holds codes ({listed(strange)}); list those that mean failure'
            )
        # The report is stored, and a column that is taken for the status may hold results.
        shown = f" ({listed(strange)})" if column in ("status", "state") and max(map(len, strange)) < 24 else ""
        note("failed", f'Unfamiliar values of "{texts.name}"{shown} do not count as failures.', about=texts.name)
    timeouts: list[int | None] = [int(word in _TIMEOUTS) for word in words]
    timed_out = column_words.coded(timeouts).cast(pl.Boolean) if any(timeouts) else values.nulls(pl.Boolean)
    return column_words.coded([int(state or RowState.DONE) for state in states], pl.Int8), timed_out


def like_statuses(sample: pl.DataFrame) -> list[str]:
    """The columns that may be a status, by their name or by their first values."""
    found = []
    for texts in sample:
        words = [word for text in texts.drop_nulls().unique() if (word := _word(text))]
        is_named = bool(_meaning(texts.name) or _STATUS_WORDS & set(words_of(texts.name)[-1:]))
        if is_named and _meaning(texts.name):
            is_named = set(words) <= _YES | _NO
        if len(words) <= MAX_SAMPLED_STATUSES and (
            is_named or 2 * sum(map(_STATE_OF_WORD.__contains__, words)) > len(words)
        ):
            found.append(texts.name)
    return found


def check_unread(values: Values) -> None:
    """To report that no job failed would be wrong, if a column that was passed over says otherwise."""
    for texts in values.texts("unread"):
        distinct = texts.unique().cast(pl.String).drop_nulls().head(MAX_STATUSES)
        column = _meaning(texts.name)
        states = {_state(_word(text), column) for text in distinct}
        if RowState.FAILED in states or (None in states and 1 < len(distinct) <= MAX_SAMPLED_STATUSES):
            raise spec_error(
                ("status",), f'"{texts.name}" looks like a status; name it if it says how each job ended, or say "none"'
            )
