"""An example's name and description tell its result, which a changed copy need not have."""

import pytest
from django.utils.html import escape

import engine
from engine import gallery
from engine.spec.parsing import to_data
from experiments.models import Experiment
from experiments.results.report import report_html
from tests.builder.forms import Form
from tests.helpers import run_waiting_pieces

EXAMPLE = gallery.example("jitter")
CONCLUSION = escape(EXAMPLE.description)
CHANGED = to_data(EXAMPLE) | {"replications": 2, "policies": to_data(EXAMPLE)["policies"][:1]}


@pytest.mark.parametrize("name", gallery.names())
def test_an_example_that_only_passes_through_the_form_keeps_its_text(signed_in, name):
    Form.at(signed_in, f"/compare/?example={name}").press("run")

    stored, example = Experiment.objects.get(), gallery.example(name)
    assert (stored.name, stored.definition.description) == (example.name, example.description)


def test_more_runs_or_another_seed_keep_the_text_and_a_requirement_does_not(signed_in, submitted):
    url = f"{submitted(to_data(EXAMPLE)).get_absolute_url()}rerun/"
    pages = [signed_in.post(url, keys).url for keys in ({"replications": 2, "seed": 9}, {"require": "lost > 5"})]
    run_waiting_pieces()

    assert [CONCLUSION in signed_in.get(page).text for page in pages] == [True, False]
    assert [each.name for each in Experiment.objects.all()] == [f"{EXAMPLE.name} (changed)", *[EXAMPLE.name] * 2]


def test_a_changed_example_has_its_conclusion_nowhere(signed_in, finished):
    stored = finished(CHANGED)
    # As an earlier release stored it.
    Experiment.objects.update(spec=CHANGED, resolved_spec=stored.resolved_spec | {"description": EXAMPLE.description})
    changed = engine.parse(engine.Experiment, CHANGED)

    texts = [signed_in.get(stored.get_absolute_url() + tail).text for tail in ("", "setup/", "report.html", "spec")]

    for text in (*texts, report_html(engine.run(changed), changed)):
        assert "(changed)" in text
        assert "Jitter spreads" not in text


def test_a_users_own_words_are_kept(submitted):
    stored = submitted(CHANGED | {"name": "Mine", "description": "Only the first policy."})

    assert (stored.name, stored.definition.description) == ("Mine", "Only the first policy.")
