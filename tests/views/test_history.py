import pytest

from experiments.models import Experiment
from tests.views.specs import ONE_RETRY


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
    assert listed(q="eager") == ["Reports"]
    assert listed(q="%") == ["emails 100%"]
    assert listed(q="breaker eager") == []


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
    assert not any("spec" in query["sql"] or "verdicts" in query["sql"] for query in queries.captured_queries)
    assert 'href="?q=run&amp;sort=name&amp;page=2"' in first.text
    second = signed_in.get("/history/", {"q": "run", "sort": "name", "page": 2})
    assert [each.name for each in second.context["experiments"]] == [f"Run {number}" for number in range(25, 30)]


def test_empty_states_say_what_to_do(signed_in):
    assert "No experiments yet" in signed_in.get("/history/").text
    assert "Nothing matches" in signed_in.get("/history/", {"q": "x"}).text
