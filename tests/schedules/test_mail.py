import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from experiments.schedules import running
from queuelab_site.environment import mail_server
from tests.deployment.services import free_port
from tests.schedules.scheduling import change, run, steady


@pytest.fixture
def watched(schedule, settings):
    settings.QUEUELAB_SENDS_MAIL = True
    change(schedule, recipients="ada@example.com, bo@example.com")
    return schedule


def test_mail_tells_of_each_new_flag_and_of_recovery(watched, mailoutbox):
    for seconds in (10, 12, 12, 13, 10, 10):
        run(watched, steady(seconds))
    watched.scenario.delete()
    run(watched)
    run(watched)

    subjects = [message.subject.removeprefix("[QueueLab] Nightly ") for message in mailoutbox]
    assert subjects == ["has regressed", "is fine again", "failed"]
    assert mailoutbox[0].to == ["ada@example.com", "bo@example.com"]
    for text in ("rose from 10 s to 12 s", "version 1 → version 2", f"/schedules/{watched.pk}/"):
        assert text in mailoutbox[0].body


def test_no_mail_is_sent_unless_a_server_is_set(schedule, mailoutbox):
    change(schedule, recipients="ada@example.com", require="latency_p95 < 1")

    assert run(schedule).flags
    assert mailoutbox == []


def test_mail_that_cannot_be_sent_is_shown_and_tried_again(watched, settings, mailoutbox, signed_in):
    change(watched, require="latency_p95 < 1")
    working = settings.EMAIL_BACKEND
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    run(watched)
    assert "Its e-mail could not be sent" in signed_in.get(watched.get_absolute_url()).text

    settings.EMAIL_BACKEND = working
    watched.runs.update(mail_due_at=timezone.now())
    running.tick()
    running.tick()

    assert len(mailoutbox) == 1
    assert watched.runs.get().mail_failure == ""


def test_an_alert_that_is_sent_late_still_comes_before_the_recovery(watched, settings, mailoutbox):
    run(watched, steady(10))
    working = settings.EMAIL_BACKEND
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    alert = run(watched, steady(12))
    settings.EMAIL_BACKEND = working
    recovery = run(watched, steady(10))
    assert (mailoutbox, recovery.mail_failure) == ([], alert.mail_failure)

    watched.runs.filter(pk=alert.pk).update(mail_due_at=timezone.now())
    running.tick()

    assert [each.subject.removeprefix("[QueueLab] Nightly ") for each in mailoutbox] == [
        "has regressed",
        "is fine again",
    ]


def test_the_server_comes_from_one_url(monkeypatch):
    monkeypatch.setenv("EMAIL_URL", "smtp+tls://me%40example.com:secret@mail.example.com")
    read = [mail_server()[f"EMAIL_{name}"] for name in ("HOST", "PORT", "HOST_USER", "HOST_PASSWORD", "USE_TLS")]
    assert read == ["mail.example.com", 587, "me@example.com", "secret", True]

    for bad in ("mail.example.com", "smtp://", "smtp://mail.example.com:port"):
        monkeypatch.setenv("EMAIL_URL", bad)
        with pytest.raises(ImproperlyConfigured, match="EMAIL_URL"):
            mail_server()
