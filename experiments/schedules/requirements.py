"""How each policy stands with each requirement: in one run, and over the recent runs of the same inputs."""

from typing import Any, NamedTuple

from engine import CellResult
from engine.results.result import Check
from engine.results.showing import describe_bad_stretch, describe_check
from engine.spec.goals import parse_requirement
from experiments.models import ScheduledRun

# Near a limit, fresh seeds give now one outcome and now another. The gravest of so many runs stands.
RUNS_REMEMBERED = 10

MET, UNDECIDED, BAD_STRETCH, MISSED = "met", "undecided", "bad stretch", "missed"
_GRAVITY = (MET, UNDECIDED, BAD_STRETCH, MISSED)
# The column of `ScheduledRun` that holds each kind of flag, and the words of its key and its text.
_FLAGS = {
    MISSED: ("breaches", "misses"),
    BAD_STRETCH: ("bad_stretches", "has a bad stretch for"),
    UNDECIDED: ("undecided", "is undecided on"),
}
UNDECIDED_MEANS = (
    "Undecided means that the limit lies within the margin of error. More replications may settle it, "
    "unless the figure is very close to the limit."
)


class Outcome(NamedTuple):
    """One policy and one requirement in one run. `ScheduledRun.outcomes` holds them as lists."""

    reference: str
    policy: str
    requirement: str
    state: str
    detail: str
    window: float  # The length of the window that it was also tried in, or 0.


def outcomes_of(cells: dict[str, CellResult]) -> list[Outcome]:
    return [_outcome(reference, cell, check) for reference, cell in cells.items() for check in cell.checks]


def stored_outcomes(run: ScheduledRun) -> list[Outcome]:
    return [Outcome(*each) for each in run.outcomes]


def _outcome(reference: str, cell: CellResult, check: Check) -> Outcome:
    state, detail = MET if check.met else UNDECIDED if check.undecided else MISSED, describe_check(check)
    figure = parse_requirement(check.requirement).figure
    if cell.stopped:
        detail = f"it was stopped early because {cell.why_stopped}"
    elif figure.job_type and not cell.by_type.get(figure.job_type, {}).get("jobs"):
        # It loses none, but a type that was renamed must not pass for ever.
        state, detail = MISSED, f"there was no job of the type {figure.job_type}"
    elif check.hides_bad_stretch:
        state, detail = BAD_STRETCH, f"{detail} over the whole run, but {describe_bad_stretch(check)}"
    window = parse_requirement(check.worst_window.requirement).figure.window if check.worst_window else 0
    return Outcome(reference, cell.name, check.requirement, state, detail, window)


def flags_of(run: ScheduledRun) -> dict[str, Any]:
    """By column. A change of inputs starts afresh, so a mended requirement is cleared at once."""
    gravest = {(each.reference, each.requirement): (each, run) for each in stored_outcomes(run)}
    latest = {key: outcome for key, (outcome, _) in gravest.items()}
    for earlier in _of_same_inputs(run):
        for outcome in stored_outcomes(earlier):
            key = outcome.reference, outcome.requirement
            if key in gravest and _GRAVITY.index(outcome.state) > _GRAVITY.index(gravest[key][0].state):
                gravest[key] = outcome, earlier
    flags: dict[str, Any] = {column: {} for column, _ in _FLAGS.values()}
    for key, (outcome, found_in) in gravest.items():
        if outcome.state != MET:
            column, words = _FLAGS[outcome.state]
            text = f"{latest[key].policy} {words} {outcome.requirement}: {outcome.detail}"
            if found_in is not run:
                text += f" in run {found_in.number}. Run {run.number} had the same inputs, and {_alone(latest[key])}"
            flags[column][_key(outcome, words)] = f"{text}."
    return flags


def unflagged(run: ScheduledRun) -> list[Outcome]:
    """Those that are met, in this run and in the recent ones of the same inputs."""
    flags = run.flags
    return [
        each for each in stored_outcomes(run) if not any(_key(each, words) in flags for _, words in _FLAGS.values())
    ]


def _key(outcome: Outcome, words: str) -> str:
    return f"{outcome.reference} {words} {outcome.requirement}"


def _alone(outcome: Outcome) -> str:
    verb = {MET: "met it", UNDECIDED: "left it undecided", BAD_STRETCH: "had a bad stretch"}[outcome.state]
    return f"{verb} ({outcome.detail})"


def _of_same_inputs(run: ScheduledRun) -> list[ScheduledRun]:
    """Newest first."""
    found = [run]
    for earlier in run.earlier.done().only("number", "changes", "outcomes")[: RUNS_REMEMBERED - 1]:
        if found[-1].changes:
            break
        found.append(earlier)
    return found[1:]
