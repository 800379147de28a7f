"""Odd text in the inputs of a form that has every key filled in."""

import pytest

from tests.builder.forms import Form
from tests.fuzzing.faults import no_faults
from tests.fuzzing.odd import TEXTS, generators
from tests.fuzzing.test_parsers import every_key

PLAUSIBLE = ["", "0", "1", "none", "1e9", "1us", "1/w", "yes", "table", "plain", "keda", "lambda", "horizon", "age"]


@pytest.mark.sweep
def test_odd_text_in_any_input_is_previewed_or_refused_beside_an_input(signed_in):
    signed_in.raise_request_exception = False
    form = Form.at(signed_in, "/compare/").importing(every_key() | {"vary": {}})
    assert form.response.context["errors"] == []
    filled = [name for name in form.posted if name.startswith("experiment.") and form[name]]
    empty = [name for name in form.posted if name.startswith("experiment.") and not form[name]]

    with no_faults() as check:
        for _, chance in generators(150):
            odd = {
                chance.choice(chance.choice([filled, filled, empty])): chance.choice(chance.choice([TEXTS, PLAUSIBLE]))
            }
            reply = form.press("preview", **odd)
            check(reply, odd)
            assert b"<x-odd" not in reply.content, odd
            assert reply.status_code != 200 or all(error.input_name for error in reply.context["errors"]), odd
