from typing import Any

from django.conf import settings
from django.db import migrations

MODELS = {
    "experiment": "experiment",
    "sandbox": "sandbox",
    "savedpolicy": "saved policy",
    "savedscenario": "saved scenario",
    "schedule": "schedule",
    "trace": "trace",
}


def add_editors(apps: Any, schema_editor: Any) -> None:
    """Staff could change and delete anything on the site. They keep that, unless they were set to view only."""
    groups = apps.get_model("auth", "Group").objects
    # A group that a team has already given this name may have members who are not to get these rights.
    is_taken = groups.filter(name="Editors").exists()
    group = groups.get_or_create(name="QueueLab editors" if is_taken else "Editors")[0]
    permissions = apps.get_model("auth", "Permission").objects
    for model, noun in MODELS.items():
        # On a new database, Django makes content types and permissions only after the last migration.
        kind = apps.get_model("contenttypes", "ContentType").objects.get_or_create(app_label="experiments", model=model)
        for action in ("change", "delete"):
            named = {"content_type": kind[0], "codename": f"{action}_{model}"}
            group.permissions.add(permissions.get_or_create(**named, defaults={"name": f"Can {action} {noun}"})[0])

    ours = permissions.filter(content_type__app_label="experiments")
    for user in apps.get_model(settings.AUTH_USER_MODEL).objects.filter(is_staff=True):
        given = [*ours.filter(user=user), *ours.filter(group__user=user)]
        if not given or not all(each.codename.startswith("view_") for each in given):
            user.groups.add(group)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("experiments", "0008_audits"),
    ]

    operations = [migrations.RunPython(add_editors, migrations.RunPython.noop)]
