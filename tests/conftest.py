import pytest
from django.test import Client

BACKEND = "django.contrib.auth.backends.ModelBackend"


def client_of(user):
    client = Client()
    client.force_login(user, BACKEND)
    return client


@pytest.fixture
def user(django_user_model):
    """An ordinary member of the team, and the author of whatever the fixtures make."""
    return django_user_model.objects.create_user("ada")


@pytest.fixture
def other_user(django_user_model):
    return django_user_model.objects.create_user("bo")


@pytest.fixture
def signed_in(user):
    return client_of(user)


@pytest.fixture
def other_client(other_user):
    return client_of(other_user)


@pytest.fixture
def staff_client(admin_user):
    return client_of(admin_user)
