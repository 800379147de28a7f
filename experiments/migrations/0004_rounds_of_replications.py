from typing import Any

from django.db import migrations, models

import experiments.models.fields


def count_replications(apps: Any, schema_editor: Any) -> None:
    """Until now all the cells of an experiment had the same number."""
    cells = apps.get_model("experiments", "Cell").objects.using(schema_editor.connection.alias)
    for experiment_id, samples in cells.filter(index=0).values_list("experiment_id", "samples").iterator():
        cells.filter(experiment_id=experiment_id).update(replications=len(samples["jobs"]))
    # An experiment that was cancelled may lack its first cell.
    for pk, samples in cells.filter(replications=0).values_list("pk", "samples").iterator():
        cells.filter(pk=pk).update(replications=len(samples["jobs"]))


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0003_replay_progress"),
    ]

    operations = [
        migrations.AddField(
            model_name="cell",
            name="replications",
            field=models.PositiveIntegerField(
                default=0, help_text="It grows while the experiment gives the cell more runs."
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="experiment",
            name="answers",
            field=experiments.models.fields.JSONTextField(
                editable=False, help_text="A sweep's. Null if it was stored without them.", null=True
            ),
        ),
        migrations.AddField(
            model_name="experiment",
            name="spare_work",
            field=models.FloatField(default=0, editable=False, help_text="What further rounds of runs may yet add."),
        ),
        migrations.AddField(
            model_name="experiment",
            name="first_replications",
            field=models.PositiveIntegerField(
                editable=False,
                help_text="Of each cell in the first round. Null if it was stored before rounds.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="experiment",
            name="has_chosen_budget",
            field=models.BooleanField(editable=False, help_text="Null if it was stored without this.", null=True),
        ),
        migrations.AlterField(
            model_name="piece",
            name="output",
            field=models.BinaryField(default=b"", help_text="Kept until its cells can get no more runs."),
        ),
        migrations.RunPython(count_replications, migrations.RunPython.noop),
    ]
