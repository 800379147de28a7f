"""Reading a replay's query strings."""

from django.core.exceptions import BadRequest
from django.http import QueryDict

from engine.replay import NEVER, TABS, JobQuery

LONGEST_SEARCH = 200


def whole_number(query: QueryDict, name: str, default: int = 0, most: int = NEVER) -> int:
    text = query.get(name, "")
    if not text:
        return default
    if not (text.isdecimal() and len(text) < 25 and int(text) <= most):
        raise BadRequest(f"{name} must be a whole number from 0 to {most:,}.")
    return int(text)


def job_query(query: QueryDict) -> JobQuery:
    """What the form around replay/parts/job_table.html asks for."""
    tab = query.get("tab") or query.get("current_tab") or TABS[0]
    if tab not in TABS:
        raise BadRequest(f"tab must be one of {', '.join(TABS)}.")
    order = "newest" if query.get("order") == "newest" else "number"
    return JobQuery(tab, query.get("search", "")[:LONGEST_SEARCH], order, whole_number(query, "page", 1))
