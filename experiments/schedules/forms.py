from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Exists, OuterRef

import engine
from engine.metrics import METRICS
from engine.units import listed
from experiments.builder.catalogue import policy_groups
from experiments.models import SavedScenario, Schedule, Trace
from experiments.schedules import following, inputs, running
from experiments.schedules.cron import validate_cron

MAX_POLICIES = 12
MAX_RECIPIENTS = 10


@cache
def _time_zones() -> list[tuple[str, str]]:
    names = {name for name in available_timezones() if "/" in name} | {"UTC", settings.TIME_ZONE}
    return [(name, name.replace("_", " ")) for name in sorted(names)]


def _trace_names() -> list[tuple[str, str]]:
    names = Trace.objects.filter(has_jobs=True).order_by("name").values_list("name", flat=True).distinct()
    return [("", "None: the scenario as it is"), *((name, name) for name in names)]


class TimingForm(forms.Form):
    cron = forms.CharField(max_length=120, validators=[validate_cron])
    time_zone = forms.ChoiceField(choices=_time_zones)


class ScheduleForm(forms.ModelForm[Schedule]):
    """It accepts only what could run now."""

    time_zone = forms.ChoiceField(choices=_time_zones, initial=settings.TIME_ZONE)
    scenario = forms.ModelChoiceField(
        SavedScenario.objects.all(), empty_label="Choose one", help_text="Each run takes its current version."
    )
    policies = forms.MultipleChoiceField(
        choices=policy_groups,
        widget=forms.CheckboxSelectMultiple,
        help_text="Each is judged against the requirements and against its own past.",
        error_messages={"required": "Choose at least one policy."},
    )
    trace_name = forms.ChoiceField(
        label="Trace",
        required=False,
        choices=_trace_names,
        help_text="Each run replays the newest upload of this name, in place of the scenario's own jobs, "
        "and checks the policy named today against it.",
    )
    trace_author = forms.ModelChoiceField(
        User.objects.filter(Exists(Trace.objects.filter(author=OuterRef("pk")))).order_by("username"),
        label="Uploaded by",
        required=False,
        empty_label="Whoever has uploaded it so far",
        help_text="Later uploads of the same name by anyone else are not followed.",
    )

    class Meta:
        model = Schedule
        fields = [
            *("name", "cron", "time_zone", "scenario", "policies", "trace_name", "trace_author", "fresh_seed"),
            *("replications", "objective", "require", "is_audit", "survive", "recipients"),
        ]
        widgets = {
            "cron": forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
            "fresh_seed": forms.CheckboxInput({"class": "form-check-input"}),
            "is_audit": forms.CheckboxInput({"class": "form-check-input"}),
            "survive": forms.TextInput({"placeholder": "load=2 outage=10m", "spellcheck": "false"}),
            "replications": forms.NumberInput({"placeholder": "automatic"}),
            "objective": forms.TextInput({"list": "metrics", "placeholder": "none chosen"}),
            "require": forms.Textarea({"rows": 3, "placeholder": "lost < 0.1%\nwait_p95 < 60s in every 5m"}),
        }
        help_texts = {
            "cron": "Minute, hour, day of the month, month, day of the week. Or @hourly, @daily, @weekly, @monthly.",
            "fresh_seed": "Shows how much chance matters. The scenario's own seed catches smaller regressions.",
            "replications": "More narrow the intervals. "
            "If left empty, as many as the answer needs: usually 10 to 1,000.",
            "objective": "Watched for regressions, as lost jobs, lost workflows and duplicate runs always are. "
            "If left empty, p95 latency is watched.",
            "require": "One on each line. A policy is flagged if it misses one, or is not shown to meet it.",
            "is_audit": "Each run finds what breaks the one policy, and flags headroom that shrinks.",
            "survive": "For an audit: faults and their sizes. It is flagged if it does not survive one.",
            "recipients": "Addresses, separated by commas. They hear of each new flag, and when all is fine again.",
        }

    metrics = METRICS.values()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["policies"] = list(self.initial.get("policies") or ())
        if not settings.QUEUELAB_SENDS_MAIL and "recipients" in self.fields:
            self.fields["recipients"].help_text = "This server sends no e-mail until EMAIL_URL is set."

    def clean_policies(self) -> dict[str, str]:
        names = {reference: name for group in policy_groups().values() for reference, name in group.items()}
        chosen = {reference: names[reference] for reference in self.cleaned_data["policies"] if reference in names}
        if len(chosen) > MAX_POLICIES:
            raise ValidationError(f"Choose at most {MAX_POLICIES} policies.")
        return chosen

    def clean_trace_author(self) -> User | None:
        if not (name := self.cleaned_data.get("trace_name")):
            return None
        chosen: User | None = self.cleaned_data["trace_author"]
        uploaders = [chosen] if chosen else User.objects.filter(trace__name=name, trace__has_jobs=True).distinct()
        if len(uploaders) > 1:
            raise ValidationError(f"Choose one: {listed(sorted(map(str, uploaders)))} have uploads of this name.")
        return next(iter(uploaders), None)

    def clean_recipients(self) -> str:
        addresses = list(dict.fromkeys(Schedule(recipients=self.cleaned_data["recipients"]).addresses))
        if len(addresses) > MAX_RECIPIENTS:
            raise ValidationError(f"Give at most {MAX_RECIPIENTS} addresses, or that of a mailing list.")
        for address in addresses:
            try:
                validate_email(address)
            except ValidationError:
                raise ValidationError("“%(value)s” is not an e-mail address.", params={"value": address}) from None
        return ", ".join(addresses)

    def create(self) -> tuple[Schedule, bool]:
        """Saves it and starts its first run, unless its author has just the same one. Also gives whether it is new."""
        own = Schedule.objects.filter(author=self.instance.author, paused=self.instance.paused)
        if same := own.filter(**self.cleaned_data).first():
            return same, False
        schedule = self.save()
        running.start(schedule.pk, by_hand=True)
        return schedule, True

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_bound and not self.errors:
            self._try(self.instance)

    def _try(self, schedule: Schedule) -> None:
        try:
            if (now := inputs.current(schedule)).upload:
                following.check_quickly(now)
            elif schedule.is_audit:
                from engine.auditing import Subject

                Subject(now.experiment)
            else:
                engine.plan(now.experiment)
        except engine.SpecError as error:
            for problem in error.problems:
                field = str(problem.path[0]) if problem.path and problem.path[0] in self.fields else None
                if field == "require" and len(problem.path) > 1:
                    message = f"“{schedule.requirements[int(problem.path[1])]}”: {problem.message}"
                else:
                    message = problem.message if len(problem.path) == 1 else inputs.explained(problem, schedule)
                self.add_error(field, message)
