"""Odd text in every name, query string and form."""

import random
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import transaction
from django.urls import resolve

from tests.fuzzing.faults import no_faults
from tests.fuzzing.odd import EFFORT, NAMES, TEXTS
from tests.fuzzing.pages import forms_in
from tests.sample_data import crawl, front_doors, populate


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(EFFORT))
def test_odd_text_in_names_query_strings_and_forms(seed, user, signed_in):
    chance = random.Random(seed)
    signed_in.raise_request_exception = False
    samples = populate(user, NAMES[seed % len(NAMES)])
    requests = {}

    with no_faults() as check:
        for url, reply in crawl(signed_in, front_doors(samples)):
            check(reply, url, below=300)
            assert reply.serialize_headers().isascii(), url
            assert not (reply["Content-Type"].startswith("text/html") and b"<x-odd" in reply.getvalue()), url
            for method, path, fields in requests_from(url, reply):
                kind = resolve(path).view_name, method, *fields.get("do", ()), *[*fields][:3]
                requests.setdefault(kind, (method, path, fields))
        assert len(requests) > 50

        for method, path, fields in requests.values():
            keys = chance.sample([*fields], min(len(fields), chance.choice([0, 1, 1, 1, 5])))
            odd = {key: [chance.choice(TEXTS)] for key in keys}
            with transaction.atomic():
                # A form that was left as it is comes twice, as after the back button.
                for _ in range(2 if method == "post" and not odd else 1):
                    check(getattr(signed_in, method)(path, fields | odd), (method, path, odd))
                transaction.set_rollback(True)


def requests_from(url, reply):
    parts = urlsplit(url)
    if "Content-Disposition" not in reply:
        yield from forms_in(reply, parts.path)
    if parts.query:
        yield "get", parts.path, parse_qs(parts.query)
