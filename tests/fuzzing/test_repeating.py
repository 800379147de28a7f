"""The same form sent twice: by the back button, a reload or a second tab."""

import pytest

from tests.fuzzing.pages import forms_in
from tests.schedules.scheduling import new_schedule


@pytest.mark.parametrize("page", ["notes/", "edit/"])
def test_what_one_tab_saved_is_not_silently_lost_to_another(page, submitted, user, signed_in):
    row = submitted() if page == "notes/" else new_schedule(user)
    url = row.get_absolute_url() + page

    def form_on(reply):
        return next(fields for _, path, fields in forms_in(reply, url) if path == url)

    def stored_name():
        row.refresh_from_db()
        return row.name

    opened = form_on(signed_in.get(url))
    for _ in ("a click", "and another"):
        assert signed_in.post(url, opened | {"name": "First tab"}).status_code == 302
    invalid = signed_in.post(url, opened | {"name": ""})
    refused = signed_in.post(url, form_on(invalid) | {"name": "Second tab"})

    assert refused.status_code == 409
    assert "changed after you opened this form" in refused.text
    assert stored_name() == "First tab"
    assert signed_in.post(url, form_on(refused)).status_code == 302
    assert stored_name() == "Second tab"
