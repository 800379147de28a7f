from django.db import models

from experiments.models.experiment import Status

BUCKET_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 6 * 3600)


class Tally(models.Model):
    """Experiments that have ended, by outcome and time taken. Deleting one must not turn a Prometheus counter back."""

    status = models.CharField(max_length=10, choices=Status)
    at_most = models.FloatField(help_text="The bucket's upper bound, in seconds from submission to the end.")
    count = models.PositiveBigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        verbose_name_plural = "tallies"
        constraints = [models.UniqueConstraint(fields=["status", "at_most"], name="one_row_per_bucket")]

    def __str__(self) -> str:
        return f"{self.status} within {self.at_most:g} s"

    @classmethod
    def add(cls, status: Status, seconds: float) -> None:
        at_most = next((bound for bound in BUCKET_SECONDS if seconds <= bound), float("inf"))
        bucket = cls.objects.filter(status=status, at_most=at_most)
        while not bucket.update(count=models.F("count") + 1, seconds=models.F("seconds") + seconds):
            cls.objects.get_or_create(status=status, at_most=at_most)
