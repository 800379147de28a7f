"""The site's settings on a throw-away data folder, so that tests never touch real data."""

import atexit
import os
import shutil
import tempfile

from tests.deployment.services import Postgres

_home = os.environ["QUEUELAB_HOME"] = tempfile.mkdtemp(prefix="queuelab-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
for _name in ("DATABASE_URL", "CELERY_BROKER_URL", "QUEUELAB_URL", "EMAIL_URL"):
    os.environ.pop(_name, None)

# QUEUELAB_TEST_TEAM=1 runs the tests on PostgreSQL, and those with a broker on Redis; =rabbitmq, on RabbitMQ.
POSTGRES = Postgres() if os.environ.get("QUEUELAB_TEST_TEAM") else None
if POSTGRES:
    atexit.register(POSTGRES.close)
    os.environ["DATABASE_URL"] = POSTGRES.url

from queuelab_site.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Spares each test client a scan of the static files.
