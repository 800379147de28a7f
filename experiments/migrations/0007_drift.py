from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import experiments.models.fields


def follow_the_last_uploader(apps: Any, schema_editor: Any) -> None:
    """So that each schedule goes on with the upload that it would have taken."""
    schedules, traces = apps.get_model("experiments", "Schedule"), apps.get_model("experiments", "Trace")
    uploads = traces.objects.filter(name=models.OuterRef("trace_name"), has_jobs=True).order_by("-created_at", "pk")
    schedules.objects.exclude(trace_name="").update(trace_author=models.Subquery(uploads.values("author")[:1]))


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0006_imports"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="schedule",
            name="trace_author",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="uploaded by",
            ),
        ),
        migrations.AddField(
            model_name="scheduledrun",
            name="drift",
            field=experiments.models.fields.JSONTextField(
                default=dict, help_text="How the model compared with the upload that it followed, if any."
            ),
        ),
        migrations.AddField(
            model_name="scheduledrun",
            name="taken_at",
            field=models.DateTimeField(help_text="When that worker did.", null=True),
        ),
        migrations.AddField(
            model_name="scheduledrun",
            name="waits_for_worker",
            field=models.BooleanField(default=False, help_text="It follows a trace, so a worker must begin it."),
        ),
        migrations.RunPython(follow_the_last_uploader, migrations.RunPython.noop),
    ]
