"""Figures as they are copied from a dashboard."""

import pytest
from django.utils.html import escape

from experiments.models import Experiment, Trace
from experiments.traces import library
from tests.builder.forms import Form
from tests.traces.test_change_form import tried, typed_system
from tests.traces.test_questions import TYPED

AMBIGUOUS = [
    ("run_p50", "800", '"800ms" or "800s"'),
    ("run_p95", "3000", '"3000ms" or "3000s"'),
    ("rate", "20", '"20/s" or "20/min"'),
    ("rate", "1,200 per minute", '"1200 per minute" or "1.2 per minute"'),
    *(("fail_rate", text, "needs a percent sign") for text in ("2", "1", "0.5")),
    ("workers", "8 threads", "integer"),
]


def test_the_home_page_takes_figures_in_words(signed_in):
    words = {"rate": "1200 per minute", "run_p50": "1.5 sec", "run_p95": "2 seconds", "fail_rate": "0"}
    signed_in.post("/", TYPED | words | {"workers": "3 pods", "concurrency": "16 Threads"})
    typed = Trace.objects.get().imported.typed
    assert [typed[key] for key in (*words, "workers", "concurrency")] == [20, 1.5, 2, 0, 3, 16]


@pytest.mark.parametrize(("box", "text", "advice"), AMBIGUOUS)
def test_the_home_page_asks_what_an_ambiguous_figure_means(signed_in, box, text, advice):
    errors = signed_in.post("/", TYPED | {box: text}).context["form"].errors
    assert list(errors) == [box]
    assert advice in errors[box][0]
    assert not Trace.objects.exists()


def test_it_asks_about_all_of_them_at_once(signed_in):
    page = signed_in.post("/", TYPED | {"rate": "1,200 per minute", "run_p50": "800", "fail_rate": "1"})
    assert list(page.context["form"].errors) == ["rate", "run_p50", "fail_rate"]


@pytest.mark.parametrize(
    ("box", "text", "advice"),
    [
        *AMBIGUOUS,
        ("timeout", "30", '"30ms" or "30s"'),
        ("retry_waits", "10s, 60", '"60ms" or "60s"'),
        ("seen", "lost=3,wait_p95=400", "wait_p95 needs a unit"),
        ("max_attempts", "3 retries", "integer"),
    ],
)
def test_so_does_the_longer_form(signed_in, box, text, advice):
    page = signed_in.post("/traces/new/", TYPED | {box: text, "save": "1"})
    assert page.context["marks"]["wrong"] == [box]
    assert escape(advice) in page.text
    assert not Trace.objects.exists()


def test_so_does_the_form_for_a_change(signed_in):
    system = typed_system(signed_in, "celery")
    errors = tried(signed_in, system, wait_0="500", timeout_0="3000", lease="60")
    assert {box: "needs a unit" in said[0] for box, said in errors.items()} == dict.fromkeys(
        ("wait-0", "timeout-0", "lease"), True
    )
    stored = tried(signed_in, system, timeout_0="3 seconds", workers_0="3 pods", load="2")
    assert isinstance(stored, Experiment)
    change = stored.definition.policies[1]
    assert (change.timeout, change.pools[0].workers) == (3, 3)


def test_bare_numbers_from_a_script_are_seconds_and_come_back_to_the_form_with_units(signed_in, user):
    figures = {"rate": "1.5", "run_p50": "0.8", "fail_rate": "0.02", "retry_waits": "1, 5", "workers": "4"}
    system = library.add(user, b"concurrency: 5\n", "sidekiq.yml", library.options_from(figures))
    form = Form.at(signed_in, f"/traces/new/?{signed_in.get(system.get_absolute_url()).context['again']}")
    assert [form[key] for key in figures] == ["1.5/s", "800ms", "2%", "1s, 5s", "4"]
    assert form.press("", save="1").status_code == 302
