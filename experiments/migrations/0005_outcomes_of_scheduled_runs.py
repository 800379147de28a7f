from django.db import migrations, models

import experiments.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0004_rounds_of_replications"),
    ]

    operations = [
        migrations.AddField(
            model_name="scheduledrun",
            name="bad_stretches",
            field=experiments.models.fields.JSONTextField(
                default=dict, help_text="Requirements that the worst window misses, likewise."
            ),
        ),
        migrations.AddField(
            model_name="scheduledrun",
            name="outcomes",
            field=experiments.models.fields.JSONTextField(
                default=list, help_text="How each policy did on each requirement, in this run alone."
            ),
        ),
        migrations.AddField(
            model_name="scheduledrun",
            name="undecided",
            field=experiments.models.fields.JSONTextField(
                default=dict, help_text="Requirements that are neither met nor missed, likewise."
            ),
        ),
        migrations.AlterField(
            model_name="schedule",
            name="objective",
            field=models.CharField(blank=True, max_length=200),
        ),
    ]
