import pytest

from experiments.models import Experiment
from tests.views.specs import ONE_RETRY, SURVIVORS, WORKERS


@pytest.fixture
def listed(signed_in, submitted, other_user):
    submitted(ONE_RETRY | {"name": "Webhooks"})
    submitted(ONE_RETRY | {"name": "emails 100%", "policies": [{}]}, author=other_user)
    submitted(ONE_RETRY | {"name": "Reports"})
    Experiment.objects.filter(name="Webhooks").update(notes="Ship the breaker")
    Experiment.objects.filter(name="Reports").update(status="done", headline="eager wins")
    return lambda **query: [each.name for each in signed_in.get("/history/", query).context["experiments"]]


def test_search_looks_for_every_word_in_names_notes_and_verdicts(listed):
    assert listed(q="BREAKER web") == ["Webhooks"]
    assert listed(q="eager wins") == ["Reports"]
    assert listed(q="%") == ["emails 100%"]
    assert listed(q="breaker wins") == []


def test_search_finds_a_policy_by_its_name_or_preset_but_not_by_its_keys(listed, submitted):
    submitted(ONE_RETRY | {"name": "Odd", "policies": [{"name": 'say "a\\b^]"'}, {"preset": "sidekiq"}]})

    assert listed(q="QUITTER") == ["Reports", "Webhooks"]
    assert listed(q='"a\\b^]"') == listed(q="Sidekiq") == ["Odd"]
    assert listed(q="attempts") == []


def test_search_ignores_case_in_any_alphabet(listed, submitted):
    submitted(ONE_RETRY | {"name": "Überweisung", "policies": [{"name": "Очередь"}]})

    for text in ("überweisung", "ÜBERWEISUNG", "u\u0308berweisung", "очередь"):
        assert listed(q=text) == ["Überweisung"]


def test_search_for_a_verdicts_label_finds_the_experiments_that_have_it(listed, finished):
    Experiment.objects.all().delete()
    specs = {
        "Clear winner": ONE_RETRY,
        "Inconclusive": ONE_RETRY | {"policies": [{"name": "a"}, {"name": "b"}]},
        "Nothing qualifies": SURVIVORS | {"require": ["latency_max < 0.1"]},
        "Confirmed": WORKERS,
    }
    for number, (label, spec) in enumerate(specs.items()):
        finished(spec | {"name": f"No. {number}"}, tune=label == "Confirmed")

    assert [listed(q=label) for label in specs] == [[f"No. {number}"] for number in range(4)]
    assert listed(q="no  clear winner") == ["No. 1"]
    assert listed(q="quitter CLEAR WINNER") == ["No. 0"]


def test_filters(listed):
    assert listed(status="queued") == ["emails 100%", "Webhooks"]
    assert listed(status="queued", author="me") == ["Webhooks"]


def test_sorts(listed):
    assert listed() == listed(sort="date")[::-1] == ["Reports", "emails 100%", "Webhooks"]
    assert listed(sort="name") == listed(sort="-name")[::-1] == ["emails 100%", "Reports", "Webhooks"]
    assert listed(sort="cells")[0] == "emails 100%"


def test_nonsense_in_the_url_is_named_or_passed_over(signed_in, listed):
    assert listed(sort="author__password", page="x", status="lost", q="\0", **{"with": "x"}) == listed()
    assert "This filter was left out" in signed_in.get("/history/", {"status": "lost"}).text


def test_pages_keep_the_query_and_take_five_light_queries(signed_in, submitted, django_assert_num_queries):
    for number in range(30):
        submitted(ONE_RETRY | {"name": f"Run {number:02}"})
    with django_assert_num_queries(5) as queries:
        first = signed_in.get("/history/", {"q": "run", "sort": "name"})
    columns = " ".join(query["sql"].partition(" FROM ")[0] for query in queries.captured_queries)
    assert "spec" not in columns
    assert "verdicts" not in columns
    assert 'href="?q=run&amp;sort=name&amp;page=2"' in first.text
    second = signed_in.get("/history/", {"q": "run", "sort": "name", "page": 2})
    assert [each.name for each in second.context["experiments"]] == [f"Run {number}" for number in range(25, 30)]


def test_empty_states_say_what_to_do(signed_in):
    assert "No experiments yet" in signed_in.get("/history/").text
    assert "Nothing matches" in signed_in.get("/history/", {"q": "x"}).text
