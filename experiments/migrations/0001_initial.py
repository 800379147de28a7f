import uuid

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import experiments.models.access
import experiments.models.fields
import experiments.schedules.cron


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Trace",
            fields=[
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=120)),
                (
                    "findings",
                    experiments.models.fields.JSONTextField(editable=False, help_text="What reading the file found."),
                ),
                (
                    "fit",
                    experiments.models.fields.JSONTextField(
                        editable=False, help_text="The scenario fitted to it, and the figures of its charts."
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("engine_version", models.CharField(max_length=20)),
                ("threads", models.PositiveIntegerField()),
                ("compiling", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["started_at"],
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=120)),
                ("prefix", models.CharField(editable=False, help_text="How the token begins.", max_length=12)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Experiment",
            fields=[
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=120)),
                ("notes", models.TextField(blank=True, max_length=20000)),
                (
                    "spec",
                    experiments.models.fields.JSONTextField(
                        editable=False, help_text="The experiment file as it was submitted."
                    ),
                ),
                (
                    "resolved_spec",
                    experiments.models.fields.JSONTextField(
                        editable=False, help_text="The same with the defaults of the time written out."
                    ),
                ),
                ("engine_version", models.CharField(editable=False, max_length=20)),
                ("idempotency_key", models.CharField(blank=True, editable=False, max_length=255)),
                (
                    "example",
                    models.CharField(
                        blank=True,
                        db_index=True,
                        editable=False,
                        help_text="The built-in example that it is, if any.",
                        max_length=120,
                    ),
                ),
                ("cell_count", models.PositiveIntegerField(editable=False)),
                ("run_count", models.PositiveBigIntegerField(editable=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        editable=False,
                        max_length=10,
                    ),
                ),
                ("progress", models.FloatField(default=0, editable=False)),
                ("failure", models.TextField(blank=True, editable=False, help_text="Why it failed.")),
                ("started_at", models.DateTimeField(editable=False, null=True)),
                ("finished_at", models.DateTimeField(editable=False, null=True)),
                (
                    "headline",
                    models.CharField(
                        blank=True, editable=False, help_text="The verdict in a few words.", max_length=300
                    ),
                ),
                ("verdicts", experiments.models.fields.JSONTextField(default=list, editable=False)),
                ("is_tuning", models.BooleanField(default=False, editable=False)),
                (
                    "tuning",
                    experiments.models.fields.JSONTextField(
                        default=dict, editable=False, help_text="The keys that tuning adds to the result."
                    ),
                ),
                (
                    "search",
                    models.TextField(blank=True, editable=False, help_text="The state of a tuning that has not ended."),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("started", "Started"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("refused", "Refused"),
                            ("piece_started", "Piece Started"),
                            ("piece_done", "Piece Done"),
                            ("piece_failed", "Piece Failed"),
                            ("piece_released", "Piece Released"),
                            ("lease_expired", "Lease Expired"),
                        ],
                        max_length=20,
                    ),
                ),
                ("message", models.TextField()),
                ("piece", models.PositiveIntegerField(help_text="The piece's number.", null=True)),
                ("worker", models.CharField(blank=True, max_length=200)),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="experiments.experiment"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Cell",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("index", models.PositiveIntegerField()),
                ("name", models.TextField()),
                ("result", models.TextField(help_text="The cell's part of the result, as JSON.")),
                ("samples", experiments.models.fields.JSONTextField(help_text="Each replication's figure, by metric.")),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cells",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["index"],
            },
        ),
        migrations.CreateModel(
            name="Piece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("engine_version", models.CharField(max_length=20)),
                ("cells_start", models.PositiveIntegerField()),
                ("cells_stop", models.PositiveIntegerField()),
                ("replications_start", models.PositiveIntegerField()),
                ("replications_stop", models.PositiveIntegerField()),
                ("work", models.FloatField(help_text="About how many jobs it simulates.")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("dropped", "Dropped"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("progress", models.FloatField(default=0)),
                (
                    "claims",
                    models.PositiveIntegerField(default=0, help_text="Only the latest claim may record a result."),
                ),
                ("failures", models.PositiveIntegerField(default=0)),
                ("worker", models.CharField(blank=True, max_length=200)),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        help_text="When a waiting piece may start, or a running piece's lease ends.",
                    ),
                ),
                ("cpu_seconds", models.FloatField(default=0, help_text="The processor time that simulating it took.")),
                ("output", models.BinaryField(default=b"", help_text="Kept until its cells are finished.")),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pieces",
                        to="experiments.experiment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ReplayQuestion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                ("question", experiments.models.fields.JSONTextField()),
                (
                    "wanted_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When a page last asked for the answer."
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When a worker may take it, or take it over."
                    ),
                ),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("answer", models.BinaryField(help_text="Compressed JSON.", null=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.experiment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sandbox",
            fields=[
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=120)),
                (
                    "spec",
                    experiments.models.fields.JSONTextField(
                        editable=False, help_text="An experiment of one policy, with its presets expanded."
                    ),
                ),
                ("engine_version", models.CharField(editable=False, max_length=20)),
                ("length_us", models.BigIntegerField(editable=False, help_text="Where its clock stops.")),
                (
                    "clock_us",
                    models.BigIntegerField(
                        default=0, editable=False, help_text="The latest instant shown or acted on."
                    ),
                ),
                (
                    "clock_read_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, help_text="When the clock said so."
                    ),
                ),
                ("running", models.BooleanField(default=True, editable=False)),
                (
                    "speed",
                    models.FloatField(default=1, editable=False, help_text="Simulated seconds to each real one."),
                ),
                ("resets", models.PositiveIntegerField(default=0, editable=False)),
                ("action_count", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "version",
                    models.BigIntegerField(
                        default=0, editable=False, help_text="Rises with each write, to expose a race."
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "sandboxes",
                "ordering": ["-created_at", "pk"],
            },
        ),
        migrations.CreateModel(
            name="SandboxAction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField(help_text="Its place in the log, from 0.")),
                ("at_us", models.BigIntegerField(help_text="The sandbox's clock.")),
                ("kind", models.CharField(help_text='A kind of incident, or "generator".', max_length=20)),
                ("keys", experiments.models.fields.JSONTextField(default=dict, help_text="The incident's other keys.")),
                (
                    "job",
                    models.PositiveIntegerField(blank=True, help_text="The first job that an inject added.", null=True),
                ),
                (
                    "body",
                    experiments.models.fields.JSONTextField(
                        blank=True, default=None, help_text="What that job carries."
                    ),
                ),
                (
                    "resends",
                    models.PositiveIntegerField(blank=True, help_text="The dead letter that it sends back.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="experiments.sandbox",
                    ),
                ),
            ],
            options={
                "ordering": ["sandbox_id", "number"],
            },
        ),
        migrations.CreateModel(
            name="SavedPolicy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=120)),
                ("description", models.TextField(blank=True, max_length=4000)),
                (
                    "spec",
                    experiments.models.fields.JSONTextField(
                        blank=True, default=dict, help_text="The keys of the experiment file, as JSON."
                    ),
                ),
                (
                    "version",
                    models.PositiveIntegerField(
                        default=1, editable=False, help_text="Rises whenever the spec changes."
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "saved policies",
                "ordering": ["name", "pk"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SavedScenario",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=120)),
                ("description", models.TextField(blank=True, max_length=4000)),
                (
                    "spec",
                    experiments.models.fields.JSONTextField(
                        blank=True, default=dict, help_text="The keys of the experiment file, as JSON."
                    ),
                ),
                (
                    "version",
                    models.PositiveIntegerField(
                        default=1, editable=False, help_text="Rises whenever the spec changes."
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["name", "pk"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=120)),
                (
                    "cron",
                    models.CharField(
                        default="0 6 * * *",
                        max_length=120,
                        validators=[experiments.schedules.cron.validate_cron],
                        verbose_name="cron line",
                    ),
                ),
                ("time_zone", models.CharField(max_length=64)),
                ("paused", models.BooleanField(default=False)),
                (
                    "next_run_at",
                    models.DateTimeField(
                        db_index=True, editable=False, help_text="Null while it is paused.", null=True
                    ),
                ),
                (
                    "policies",
                    experiments.models.fields.JSONTextField(
                        help_text="By reference, each policy's name when it was chosen."
                    ),
                ),
                ("trace_name", models.CharField(blank=True, max_length=120, verbose_name="trace")),
                ("fresh_seed", models.BooleanField(default=False, verbose_name="a fresh seed each time")),
                (
                    "replications",
                    models.PositiveIntegerField(
                        default=10,
                        validators=[
                            django.core.validators.MinValueValidator(2),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                ("objective", models.CharField(default="latency_p95", max_length=200)),
                ("require", models.TextField(blank=True, max_length=4000, verbose_name="requirements")),
                ("recipients", models.CharField(blank=True, max_length=1000, verbose_name="e-mail to")),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "scenario",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="schedules",
                        to="experiments.savedscenario",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "pk"],
            },
        ),
        migrations.CreateModel(
            name="ScheduledRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="The latest time that had come. Null if started by hand.", null=True
                    ),
                ),
                (
                    "missed",
                    models.PositiveIntegerField(
                        default=0, help_text="Earlier times that had come too, and had no run."
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("failure", models.TextField(blank=True, help_text="Why it failed.")),
                (
                    "inputs",
                    experiments.models.fields.JSONTextField(
                        default=dict, help_text="The `name`, `version` and `identity` of each input."
                    ),
                ),
                ("seed", models.CharField(blank=True, max_length=20)),
                (
                    "changes",
                    experiments.models.fields.JSONTextField(
                        default=list, help_text="In words, how its inputs differ from the last done run's."
                    ),
                ),
                (
                    "figures",
                    experiments.models.fields.JSONTextField(
                        default=dict, help_text="By policy and metric: the mean, and its interval's ends."
                    ),
                ),
                (
                    "samples",
                    experiments.models.fields.JSONTextField(
                        default=dict, help_text="By policy, what later runs are compared with."
                    ),
                ),
                (
                    "jobs_per_second",
                    models.FloatField(help_text="Jobs simulated in a second of one core's time.", null=True),
                ),
                (
                    "breaches",
                    experiments.models.fields.JSONTextField(
                        default=dict, help_text="Broken requirements in words, by what each is about."
                    ),
                ),
                (
                    "regressions",
                    experiments.models.fields.JSONTextField(default=dict, help_text="Clear regressions, likewise."),
                ),
                (
                    "accepted",
                    models.BooleanField(default=False, help_text="Its regressions are accepted, and it is a baseline."),
                ),
                (
                    "mail_due_at",
                    models.DateTimeField(db_index=True, help_text="When to try sending its e-mail.", null=True),
                ),
                ("mail_failure", models.TextField(blank=True)),
                (
                    "experiment",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="scheduled_run",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "schedule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="experiments.schedule",
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="ShareLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, editable=False)),
                (
                    "token",
                    models.CharField(
                        default=experiments.models.access.new_secret, editable=False, max_length=64, unique=True
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="share_links",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["created_at"],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "at_most",
                    models.FloatField(help_text="The bucket's upper bound, in seconds from submission to the end."),
                ),
                ("count", models.PositiveBigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
            options={
                "verbose_name_plural": "tallies",
                "constraints": [models.UniqueConstraint(fields=("status", "at_most"), name="one_row_per_bucket")],
            },
        ),
        migrations.CreateModel(
            name="TraceContent",
            fields=[
                (
                    "trace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="experiments.trace",
                    ),
                ),
                ("npz", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="TraceUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="experiments.experiment"
                    ),
                ),
                (
                    "trace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="experiments.trace"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="trace",
            name="experiments",
            field=models.ManyToManyField(
                related_name="traces", through="experiments.TraceUse", to="experiments.experiment"
            ),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(
                django.db.models.functions.text.Lower("name"), models.F("created_at"), name="experiments_by_name"
            ),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(fields=["cell_count", "created_at"], name="experiments_by_cells"),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(fields=["status", "created_at"], name="experiments_by_status"),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(fields=["author", "created_at"], name="experiments_by_author"),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(fields=["status", "author", "created_at"], name="experiments_by_both"),
        ),
        migrations.AddConstraint(
            model_name="experiment",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key__gt", "")),
                fields=("idempotency_key", "author"),
                name="one_experiment_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="cell",
            constraint=models.UniqueConstraint(fields=("experiment", "index"), name="one_row_per_cell"),
        ),
        migrations.AddIndex(
            model_name="piece",
            index=models.Index(fields=["status", "number", "id"], name="experiments_status_ab23e2_idx"),
        ),
        migrations.AddConstraint(
            model_name="piece",
            constraint=models.UniqueConstraint(fields=("experiment", "number"), name="one_row_per_piece"),
        ),
        migrations.AddConstraint(
            model_name="replayquestion",
            constraint=models.UniqueConstraint(fields=("experiment", "digest"), name="one_row_per_replay_question"),
        ),
        migrations.AddIndex(
            model_name="sandboxaction",
            index=models.Index(fields=["sandbox", "job"], name="experiments_sandbox_6d4d0f_idx"),
        ),
        migrations.AddConstraint(
            model_name="sandboxaction",
            constraint=models.UniqueConstraint(fields=("sandbox", "number"), name="one_action_a_place"),
        ),
        migrations.AddConstraint(
            model_name="sandboxaction",
            constraint=models.UniqueConstraint(fields=("sandbox", "resends"), name="dead_letter_sent_back_once"),
        ),
        migrations.AddConstraint(
            model_name="scheduledrun",
            constraint=models.UniqueConstraint(fields=("schedule", "number"), name="one_row_per_scheduled_run"),
        ),
        migrations.AddConstraint(
            model_name="scheduledrun",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "running")), fields=("schedule",), name="scheduled_runs_never_overlap"
            ),
        ),
        migrations.AddIndex(
            model_name="trace",
            index=models.Index(fields=["name", "-created_at"], name="experiments_name_9dfa19_idx"),
        ),
    ]
