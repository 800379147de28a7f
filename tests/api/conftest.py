from functools import partial
from types import SimpleNamespace

import pytest
from django.test import Client

from experiments.models import ApiToken


@pytest.fixture
def api(user):
    """A client with the user's token, which sends JSON."""
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {ApiToken.issue(user, 'test')[1]}"})
    senders = {
        name: partial(getattr(client, name), content_type="application/json") for name in ("post", "put", "patch")
    }
    return SimpleNamespace(get=client.get, delete=client.delete, **senders)
