"""Schedules under a real beat, worker, broker and mail server."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.deployment.mail_server import mail_server
from tests.deployment.services import wait_for

SET_UP = """
from tests.schedules.scheduling import make_due, new_schedule
schedule = new_schedule(None, cron="0 {hour} * * *", require="latency_p95 < 5s", recipients="ada@example.com")
make_due(schedule, days_ago=3)
"""


@pytest.fixture
def smtp():
    with mail_server() as server:
        yield server


def test_beat_catches_up_once_after_downtime_and_a_flag_is_mailed(new_site, smtp):
    site = new_site
    site.environment["EMAIL_URL"] = f"smtp://127.0.0.1:{smtp.port}"
    site.worker()
    far_hour = (datetime.now(UTC) + timedelta(hours=12)).hour
    set_up = site.run("shell", "-c", SET_UP.format(hour=far_hour))
    assert set_up.returncode == 0, set_up.stderr
    assert site.sql("SELECT 1 FROM experiments_scheduledrun") == []

    site.start(*site.command, "beat")
    wait_for(lambda: smtp.messages, pause=0.2)

    # One tick started it and a later one mailed it, so that one could have started a second.
    ((status, missed, breaches),) = site.sql("SELECT status, missed, breaches FROM experiments_scheduledrun")
    assert (status, missed, len(json.loads(breaches))) == ("done", 3, 1)
    assert len(site.sql("SELECT 1 FROM experiments_experiment")) == 1
    (message,) = smtp.messages
    assert "Subject: [QueueLab] Nightly misses a requirement" in message
    assert "To: ada@example.com" in message
