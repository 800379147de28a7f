"""Cron lines, read as Debian's cron reads them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.utils import timezone

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _spelt_out(line: str) -> str:
    return _SHORTHANDS.get(line.strip().lower(), line)


def validate_cron(line: str) -> None:
    if len(_spelt_out(line).split()) != 5:
        raise ValidationError("Give five fields: minute, hour, day of the month, month and day of the week.")
    try:
        first = next(times_after(line, "UTC", timezone.now()), None)
    except CronSimError as error:
        raise ValidationError(f"{error}.") from None
    if first is None:
        raise ValidationError("That day never comes.")


def in_words(line: str) -> str:
    return CronSim(_spelt_out(line), timezone.now()).explain()


def times_after(line: str, time_zone: str, moment: datetime) -> Iterator[datetime]:
    """In UTC. A time of day that the clocks skip comes when they have changed; one that they repeat comes once."""
    for local in CronSim(_spelt_out(line), moment.astimezone(ZoneInfo(time_zone))):
        # Asked during the repeated hour, CronSim offers a time from that hour's first pass.
        if (time := local.astimezone(UTC)) > moment:
            yield time
