"""The same form sent twice: by the back button, a reload or a second tab."""

from experiments.models import Experiment
from tests.fuzzing.pages import forms_in


def test_notes_written_in_one_tab_are_not_lost_to_another(submitted, signed_in):
    url = f"{submitted().get_absolute_url()}notes/"
    first, second = (next(fields for _, path, fields in forms_in(signed_in.get(url), url) if path == url) for _ in "12")

    for _ in ("a click", "and another"):
        assert signed_in.post(url, first | {"notes": "From the first tab."}).status_code == 302
    refused = signed_in.post(url, second | {"notes": "From the second tab."})

    assert refused.status_code == 409
    assert "From the first tab." in refused.text
    assert Experiment.objects.get().notes == "From the first tab."
    again = next(fields for _, path, fields in forms_in(refused, url) if path == url)
    assert signed_in.post(url, again).status_code == 302
    assert Experiment.objects.get().notes == "From the second tab."
