from datetime import datetime
from itertools import islice

import pytest
from django.core.exceptions import ValidationError

from experiments.schedules.cron import in_words, times_after, validate_cron


def times(line, zone, after, count=2):
    return [f"{time:%m-%d %H:%M}" for time in islice(times_after(line, zone, datetime.fromisoformat(after)), count)]


def test_a_line_is_put_in_words():
    assert in_words("30 6 * * mon-fri") == "At 06:30 on Monday through Friday"
    assert in_words("@daily") == "At 00:00 every day"


def test_a_time_of_day_follows_its_zone_through_the_change_of_clocks():
    assert times("0 6 * * *", "Europe/Paris", "2026-03-28T00:00Z") == ["03-28 05:00", "03-29 04:00"]


def test_a_time_that_the_clocks_skip_still_comes():
    assert times("30 2 * * *", "Europe/Paris", "2026-03-28T12:00Z") == ["03-29 01:00", "03-30 00:30"]


def test_a_time_that_the_clocks_repeat_comes_once():
    assert times("30 2 * * *", "Europe/Paris", "2026-10-24T12:00Z") == ["10-25 00:30", "10-26 01:30"]
    assert times("30 2 * * *", "Europe/Paris", "2026-10-25T01:10Z", 1) == ["10-26 01:30"]


def test_either_day_field_is_enough_as_in_cron():
    assert times("0 0 1 * mon", "UTC", "2026-03-29T12:00Z") == ["03-30 00:00", "04-01 00:00"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("* * * * * *", "five fields"),
        ("@reboot", "five fields"),
        ("60 * * * *", "Bad minute"),
        ("*/0 * * * *", "Bad minute"),
        ("0 0 30 2 *", "Bad day-of-month"),
        ("0 0 */20 * 1#2", "never comes"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(line, cause):
    with pytest.raises(ValidationError, match=cause):
        validate_cron(line)
