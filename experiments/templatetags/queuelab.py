"""Tags and filters that any page can use: `{% load queuelab %}`."""

import html
import re
import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django import template
from django.core.paginator import Page
from django.forms import BoundField
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.safestring import mark_safe
from django.utils.timesince import timesince

from engine import units
from experiments.results.changes import Change
from experiments.results.charts import Chart
from experiments.results.entries import TableEntry

if TYPE_CHECKING:  # A report is made with no apps loaded.
    from django.contrib.auth.models import User

    from experiments.models import SavedPolicy, SavedScenario, Schedule, Trace
    from experiments.models.authored import Authored

register = template.Library()
register.filter("show_time", units.show_time)
register.filter("show_number", units.show_number)
register.filter("show_share", units.show_share)
register.filter("counted", units.counted)
register.filter("listed", units.listed)


@register.simple_tag
def form_token() -> str:
    """New for each rendering of a form, so that a double click submits once."""
    return secrets.token_urlsafe(12)


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    return "just now" if seconds < 60 else f"{timesince(moment, depth=1)} ago"


@register.filter
def deletable_by(thing: "Authored", user: "User") -> bool:
    return thing.can_delete(user)


@register.filter
def followers(saved: "SavedScenario | SavedPolicy | Trace", schedules: "Iterable[Schedule]") -> str:
    """A sentence to add to the question whether to delete it."""
    names = [f"“{each}”" for each in schedules if each.follows(saved)]
    return f" It is the input of the schedule{'s' * (len(names) > 1)} {units.listed(names)}." if names else ""


@register.filter
def with_code(text: str) -> str:
    """The engine's sentences put a command or a key in backticks."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text)))


@register.filter
def styled(field: BoundField) -> str:
    """The field's widget with Bootstrap's classes."""
    kind = "form-select" if field.widget_type == "select" else "form-control"
    return field.as_widget(attrs={"class": f"{kind} is-invalid" if field.errors else kind})


@register.inclusion_tag("pages/parts/nav_link.html", takes_context=True)
def nav_link(context: template.Context, url_name: str, label: str) -> dict[str, Any]:
    try:
        url = reverse(url_name)
    except NoReverseMatch:
        return {}
    return {"url": url, "label": label, "current": context["request"].path.startswith(url)}


@register.inclusion_tag("pages/parts/chart.html")
def chart(chart: Chart) -> dict[str, Any]:
    # A table can have thousands of figures, and a template loop takes ten times as long over each.
    rows = "".join(f"<tr><td>{'<td>'.join(map(html.escape, row))}" for row in chart.rows)
    return {"chart": chart, "rows": mark_safe(rows)}


@register.filter
def as_entry(entry: TableEntry) -> str:
    """In Python for the same reason: a report has over 10,000."""
    margin = f" {_span('margin', entry.margin)}" if entry.margin else ""
    caveat = _span("change caveat", entry.caveat) if entry.caveat else ""
    return mark_safe(
        _span(f"value {entry.tone}", entry.value, entry.detail) + margin + caveat + as_change(entry.change)
    )


@register.filter
def as_change(change: Change | None) -> str:
    return mark_safe(_span(f"change {change.tone}", change.text, change.detail) if change else "")


def _span(classes: str, text: str, title: str = "") -> str:
    tooltip = f' title="{html.escape(title)}"' if title else ""
    return f'<span class="{classes}"{tooltip}>{html.escape(text)}</span>'


@register.inclusion_tag("pages/parts/copyable.html")
def copyable(text: str, label: str) -> dict[str, str]:
    return {"text": text, "label": label}


@register.inclusion_tag("pages/parts/pager.html", takes_context=True)
def pager(context: template.Context, page: "Page[Any]", parameter: str = "page", anchor: str = "") -> dict[str, Any]:
    """Links to the other pages, keeping the rest of the query string."""
    request: HttpRequest = context["request"]

    def url(number: int) -> str:
        query = request.GET.copy()
        query[parameter] = str(number)
        return f"?{query.urlencode()}{anchor}"

    numbers = page.paginator.get_elided_page_range(page.number, on_each_side=1, on_ends=1)
    links = [
        ("Previous", url(page.number - 1) if page.has_previous() else ""),
        *((number, url(number) if isinstance(number, int) else "") for number in numbers),
        ("Next", url(page.number + 1) if page.has_next() else ""),
    ]
    return {"page": page, "links": links}
