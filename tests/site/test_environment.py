import stat

import pytest
from django.core.exceptions import ImproperlyConfigured

from queuelab_site import environment
from queuelab_site.home import data_folder, stored_secret_key


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("QUEUELAB_X", "0", lambda: environment.whole_number("QUEUELAB_X", 5)),
        ("QUEUELAB_X", "loud", lambda: environment.one_of("QUEUELAB_X", "INFO")),
        ("QUEUELAB_TIME_ZONE", "Mars/Olympus", environment.time_zone),
        ("QUEUELAB_URL", "queuelab.example.com", environment.public_url),
        ("QUEUELAB_URL", "https://example.com/queuelab", environment.public_url),
        ("CELERY_BROKER_URL", "memory://", environment.broker_url),
        ("DATABASE_URL", "mysql://db/x", lambda: environment.database(None)),
        ("QUEUELAB_HOME", f"{__file__}/below-a-file", data_folder),
    ],
)
def test_a_bad_value_is_refused_by_name(monkeypatch, name, value, read):
    monkeypatch.setenv(name, value)

    with pytest.raises(ImproperlyConfigured, match=name):
        read()


def test_the_secret_key_is_private_and_lasts(monkeypatch, tmp_path):
    monkeypatch.setenv("QUEUELAB_HOME", str(tmp_path / "new"))
    folder = data_folder()

    assert stored_secret_key(folder) == stored_secret_key(folder) != stored_secret_key(tmp_path)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "secret-key")] == [0o700, 0o600]


def test_pages_may_load_nothing_from_other_hosts(client, db, settings):
    assert client.get("/sign-in/").headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert client.get("/healthz", headers={"Host": "elsewhere.example"}).status_code == 400
    assert not settings.DEBUG
