"""The sentence that says what happens where two runs part."""

from engine.replay import Parting
from engine.units import counted, show_number, show_roughly

# Where a gap opens. The subject is the run that has more.
_OPENS = {
    "backlog": "starts to build a larger backlog",
    "workers": "starts to use more workers",
    "lost": "starts to lose more jobs",
    "duplicates": "starts to run more jobs twice",
    "out_of_order": "starts to finish more jobs out of order",
    "on_time": "starts to finish more jobs on time",
    "retries": "starts to retry more",
    "timeouts": "starts to time out more often",
    "batches": "starts to send more batches",
}
_FOLLOWS = {"lost": "lose {}", "out_of_order": "finish {} out of order", "on_time": "finish {} on time"}


def parted(parting: Parting, names: list[str], job_type: str) -> str:
    # In quotes, since names such as "at once" read as part of the sentence.
    one, other = f"“{names[parting.run]}”", f"“{names[1 - parting.run]}”"
    mine, theirs = parting.figures
    opens = f"{one} {_OPENS[parting.first_sign]} than {other}"
    if parting.first_sign != parting.measure:
        follows = _FOLLOWS[parting.measure].format(counted(mine, "job"))
        size = f", and goes on to {follows} against {show_number(theirs)}"
    elif parting.measure in ("backlog", "workers"):
        size = f" (about {_rounded(mine)} against {_rounded(theirs)} where they are furthest apart)"
    else:
        size = f" ({show_number(mine)} against {show_number(theirs)} by the end)"
    return f"The runs part here: {_when(parting)}{opens}{size}{_counting(job_type)}."


def never_parted(are_figures_equal: bool, has_pile_up: bool, job_type: str) -> str:
    if are_figures_equal:
        return "The runs never part: all their figures are the same."
    alike = f"The runs never part for good: their backlogs and lost jobs stay alike{_counting(job_type)}"
    if has_pile_up:
        return f"{alike}, but jobs pile up in both from here, so watch which ones wait."
    return f"{alike}, so compare their slowest jobs below."


def _when(parting: Parting) -> str:
    if not parting.incident:
        return "" if parting.time_us else "from the very start, "
    # The clock beside the sentence gives the time.
    name = parting.incident["text"].rpartition(" at ")[0]
    if parting.incident["from_us"] == parting.incident["to_us"]:
        return f"at the {name}, "
    return f"during the {name}, " if parting.phase == "lasts" else f"as the {name} {parting.phase}, "


def _counting(job_type: str) -> str:
    return f", counting only “{job_type}” jobs" if job_type else ""


def _rounded(level: float) -> str:
    return show_roughly(round(level, 1))
