"""Requests made from the OpenAPI schema, each with something odd in it."""

import json
import re
import threading
from urllib.parse import quote, urlencode

from django.db import transaction

from experiments.sandbox.consumers import LongPolls
from tests.fuzzing.faults import no_faults
from tests.fuzzing.odd import TEXTS, VALUES, generators, spoiled
from tests.sample_data import populate


def body_of(chance, operation, schemas, is_plain):
    """The operation's example, spoiled or with one more of its keys."""
    content = operation["requestBody"]["content"].get("application/json", {})
    example = content.get("example", {})
    if is_plain:
        return json.dumps(example)
    keys = schemas.get(content.get("schema", {}).get("$ref", "").rpartition("/")[2], {}).get("properties", ["at"])
    more = example | {chance.choice([*keys]): chance.choice(VALUES)}
    return json.dumps(chance.choice([example, spoiled(chance, example), more, more, chance.choice(VALUES)]))


def test_no_request_gives_a_server_error(user, signed_in, monkeypatch):
    monkeypatch.setattr(LongPolls, "permits", threading.Semaphore(0))  # Or a long poll would wait its time.
    signed_in.raise_request_exception = False
    samples = populate(user, "plain")
    schema = signed_in.get("/api/openapi.json").json()
    operations = [(path, *each) for path, methods in schema["paths"].items() for each in methods.items()]
    statuses = set()

    with no_faults() as check:
        for seed, chance in generators(13 * len(operations)):
            path, method, operation = operations[seed % len(operations)]
            is_plain = seed < len(operations)  # So that meeting each kind of success is not left to the seeds.
            known = {f"{noun}_id": thing.pk for noun, thing in samples.items()}
            known["experiment_id"] = samples[
                chance.choice(["experiment", "tuning", "audit", "cancelled", "waiting"])
            ].pk
            known["saved_id"] = samples["scenario" if "scenarios" in path else "policy"].pk
            given = {"path": {}, "query": {}, "header": {}}
            for parameter in operation["parameters"]:
                name, place = parameter["name"], parameter["in"]
                if not is_plain and chance.random() < (0.15 if name in known else 0.6):
                    given[place][name] = (
                        quote(chance.choice(TEXTS), safe="") if place != "query" else chance.choice(TEXTS)
                    )
                elif place == "path":
                    given[place][name] = known.get(name, 0)
            url = re.sub("{(.*?)}", lambda part, given=given: str(given["path"][part[1]]), path)
            url += f"?{urlencode(given['query'])}"
            schemas = schema["components"]["schemas"]
            body = body_of(chance, operation, schemas, is_plain) if "requestBody" in operation else ""
            with transaction.atomic():
                reply = signed_in.generic(method.upper(), url, body, "application/json", headers=given["header"])
                transaction.set_rollback(True)
            check(reply, (method, url, body))
            statuses.add(reply.status_code)

    assert statuses >= {200, 201, 202, 204, 404, 409, 422}
