import re
from html import unescape
from urllib.parse import urljoin, urlsplit

from tests.builder.forms import inputs_of


def _attribute(tag, name):
    found = re.search(rf'\s{name}="([^"]*)"', tag)
    return unescape(found[1]) if found else ""


def forms_in(reply, path):
    """The method, path and fields of each form on a page, once for each of its buttons."""
    for tag, content in re.findall(r"(<form[^>]*>)(.*?)</form>", reply.getvalue().decode(), re.S):
        method = "post" if _attribute(tag, "method") == "post" or _attribute(tag, "hx-post") else "get"
        action = urlsplit(urljoin(path, _attribute(tag, "action"))).path
        # A browser takes a missing value as empty.
        fields = dict(inputs_of(re.sub(r"<(input|option)\b", r'<\1 value=""', content)).lists())
        fields.pop("csrfmiddlewaretoken", None)
        buttons = re.findall(r'<button[^>]*\sname="[^>]*>', content)
        for pressed in [{_attribute(each, "name"): [_attribute(each, "value")]} for each in buttons[:6]] or [{}]:
            if not action.startswith("/sign-out"):
                yield method, action, fields | pressed
