from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0002_optional_schedule_replications"),
    ]

    operations = [
        migrations.AddField(
            model_name="replayquestion",
            name="progress",
            field=models.TextField(blank=True, default="", help_text="How far its worker has got, in a sentence."),
        ),
    ]
