import pytest
from django.core.management import call_command

from experiments import execution
from experiments.models import Event, Experiment, SavedPolicy
from tests.helpers import SMALL


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "experiments", check=True, dry_run=True)


def test_a_stored_spec_keeps_the_order_of_its_keys(submitted):
    vary = {"scenario.job_types.0.rate": [1, 2.0], "policy.order": ["fifo"]}
    submitted(SMALL | {"vary": vary})

    assert repr(Experiment.objects.get().definition.vary) == repr(vary)


def test_a_stored_spec_keeps_its_meaning_when_defaults_change(submitted):
    then = submitted().resolved_spec
    then["objective"], then["scenario"]["seed"], then["policies"][1]["retry"]["base"] = "wait_p50", 99, 77.0
    Experiment.objects.update(resolved_spec=then)

    assert Experiment.objects.get().definition.model_dump(mode="json") == then


def test_saving_a_stale_experiment_changes_only_its_name_and_notes(submitted, user):
    stale = submitted()
    execution.cancel(Experiment.objects.get(), user)
    stale.notes, stale.spec = "Kept.", {}
    stale.save()

    stored = Experiment.objects.get()
    assert (stored.notes, stored.status, stored.spec["name"]) == ("Kept.", "cancelled", SMALL["name"])
    with pytest.raises(ValueError, match="spec cannot be edited"):
        stale.save(update_fields=["spec"])


def test_events_are_append_only_and_go_with_their_experiment(submitted):
    experiment = submitted()
    event = experiment.events.get()

    for change in (event.save, event.delete, Event.objects.all().delete, lambda: Event.objects.update(message="")):
        with pytest.raises(TypeError):
            change()
    experiment.delete()
    assert not Event.objects.exists()


def test_history_outlives_its_author(submitted, user, other_user, admin_user):
    submitted()
    user.delete()

    experiment = Experiment.objects.get()
    assert (experiment.can_change(other_user), experiment.can_change(admin_user)) == (False, True)


def test_a_saved_version_rises_only_with_the_spec(user):
    policy = SavedPolicy.objects.create(name="Patient", spec={"order": "fifo"}, author=user)
    policy.name = "Renamed"
    policy.save()
    assert (policy.version, policy.definition.name) == (1, "Renamed")

    policy.spec = {"order": "lifo"}
    policy.save()
    assert SavedPolicy.objects.get().version == 2
