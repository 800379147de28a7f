"""`{% control entry %}` draws one entry of a spec form, and all inside it."""

from django import template
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join

from experiments.builder.bound_controls import BoundControl

register = template.Library()


@register.simple_tag
def control(entry: BoundControl, look: str = "") -> str:
    """`look` names another template than the control's own."""
    name = f"builder/controls/{look or entry.control.template}.html"
    return render_to_string(name, {"entry": entry, "control": entry.control, **entry.control.context(entry)})


@register.filter
def with_code(text: str) -> str:
    """Sets what stands between backticks as code."""
    parts = text.split("`")
    return format_html_join(
        "", "{}", ((format_html("<code>{}</code>", p) if i % 2 else p,) for i, p in enumerate(parts))
    )
