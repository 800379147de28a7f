"""A page's form as a browser would post it."""

import json
import re
from html.parser import HTMLParser

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.datastructures import MultiValueDict


class _Inputs(HTMLParser):
    def __init__(self):
        super().__init__()
        self.posted = MultiValueDict()
        self.disabled = []
        self.select = self.textarea = None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = None if any(self.disabled) else attributes.get("name")
        kind = attributes.get("type")
        if tag == "fieldset":
            self.disabled.append("disabled" in attributes)
        elif tag == "select":
            self.select = name
        elif tag == "option" and self.select and ("selected" in attributes or self.select not in self.posted):
            self.posted[self.select] = attributes["value"]
        elif tag == "textarea" and name:
            self.textarea = name
            self.posted[name] = ""
        elif tag == "input" and name and (kind not in ("file", "checkbox", "radio") or "checked" in attributes):
            self.posted.appendlist(name, re.sub("[\r\n]", "", attributes.get("value", "")))

    def handle_data(self, data):
        if self.textarea:
            self.posted[self.textarea] += data

    def handle_endtag(self, tag):
        if tag == "fieldset":
            self.disabled.pop()
        elif tag == "textarea" and self.textarea:
            self.posted[self.textarea] = self.posted[self.textarea].removeprefix("\n").replace("\n", "\r\n")
            self.textarea = None


def inputs_of(html: str) -> MultiValueDict[str, str]:
    parser = _Inputs()
    parser.feed(html)
    return parser.posted


class Form:
    """The form on a response's page. `form[name] = text` types, and `press` posts."""

    def __init__(self, client, response):
        self.client, self.response, self.url = client, response, response.request["PATH_INFO"]
        self.posted = inputs_of(response.text)

    @classmethod
    def at(cls, client, url):
        response = client.get(url)
        assert response.status_code == 200
        return cls(client, response)

    def __getitem__(self, name):
        return self.posted[name]

    def __setitem__(self, name, text):
        self.posted.setlist(name, text if isinstance(text, list) else [text])

    def press(self, do, **more):
        return self.client.post(self.url, dict(self.posted.lists()) | {"do": do} | more)

    def then(self, do, **more):
        return Form(self.client, self.press(do, **more))

    def importing(self, content, name="experiment.toml"):
        content = json.dumps(content) if isinstance(content, dict) else content
        return self.then(
            "import", file=SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
        )

    def add(self, at, do="add"):
        """Add a row, and give its name."""
        row = inputs_of(self.press(do, at=at).text)
        self.posted.update(row)
        rows = next(iter(row))
        return f"{rows}.{row[rows]}"


def errors_in(response):
    """The text beside each input that has an error."""
    found = re.findall(r'class="field-error" id="([^"]+)-error">([^<]+)<', response.text)
    return {name: text.replace("&quot;", '"').replace("&#x27;", "'") for name, text in found}
