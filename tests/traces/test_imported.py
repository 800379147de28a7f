"""What the site makes of an upload: the command's experiment, its page, and all that is started from it."""

import io
import json
import tomllib
import zipfile

import pytest

import engine
from engine.importing.figures import Figures
from engine.spec.errors import spec_error
from engine.spec.trace import TraceMapping
from experiments.models import Experiment, SavedPolicy, SavedScenario, Trace
from experiments.traces import library
from queuelab_site.cli import main
from tests.builder.forms import Form
from tests.helpers import run_waiting_pieces
from tests.importing.dashboards import Server, attempts
from tests.traces.systems import SIDEKIQ_YML, WITH_KEYS, as_files, shop_events


def metrics():
    server = Server(600)
    server.celery("mail", attempts(2, 600))
    reply = server.reply()
    return reply if isinstance(reply, str | bytes) else json.dumps(reply)


SEVERAL = {
    "1.csv": "day,clock,took,queue,how\n01/03/2026,10:00:00,900,mail,fine\n",
    "sidekiq.yml": SIDEKIQ_YML,
    "2[b].csv": "day,clock,took,queue,how\n01/03/2026,10:00:09,400,mail,broke\n",
}
MAPPING = {"arrival": "day + clock", "date_order": "dmy", "duration": "took", "duration_unit": "ms"}
CASES = {
    "recording": lambda: ({"shop.jsonl": shop_events()}, {}),
    "several": lambda: (SEVERAL, MAPPING | {"status": "how", "failed": "broke", "workers": "2"}),
    "metrics": lambda: ({"prometheus.json": metrics()}, {"workers": "3"}),
    "figures": lambda: ({}, {"rate": "120/min", "run_p50": "1s", "run_p95": "3s", "workers": "4", "seen": "lost=0"}),
    "settings": lambda: ({"sidekiq.yml": SIDEKIQ_YML}, {}),
}


def text_of(download):
    is_zip = download["Content-Type"] == "application/zip"
    return zipfile.ZipFile(io.BytesIO(download.content)).read("experiment.toml").decode() if is_zip else download.text


def meaning(text):
    """All but its name, and how it finds its jobs."""
    data = tomllib.loads(text)
    for key in ("id", "file", *TraceMapping.model_fields):
        data["scenario"].get("trace", {}).pop(key, None)
    return text.partition("\n\n")[0], data | {"name": ""}


@pytest.mark.parametrize("case", CASES)
def test_the_api_gives_what_the_command_does(signed_in, case, tmp_path, monkeypatch, capsys):
    texts, options = CASES[case]()
    monkeypatch.chdir(tmp_path)
    for file in as_files(texts):
        (tmp_path / file.name).write_bytes(file.read())
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main(["import", *texts, *flags, "--json", "--replay", "replay.toml", "--fit", "fit.toml"]) == 0
    printed = json.loads(capsys.readouterr().out)

    reply = signed_in.post("/api/traces", {"file": as_files(texts), **options})

    assert (reply.status_code, {key: reply.json()[key] for key in printed}) == (201, printed)
    assert signed_in.get(reply["Location"]).json() == reply.json()
    assert signed_in.get("/api/traces").json()["items"][0]["jobs"] == printed.get("jobs")
    for way in ("replay", "fit"):
        download = signed_in.get(f"{reply['Location']}/experiment?way={way}")
        assert meaning(text_of(download)) == meaning((tmp_path / f"{way}.toml").read_text())
        assert text_of(signed_in.get(f"{reply.json()['url']}experiment?way={way}")) == text_of(download)
    for page in (reply.json()["url"], "/traces/"):
        assert signed_in.get(page).status_code == 200
    for page in ("compare", "tune", "scenarios/new", "policies/new"):
        assert signed_in.get(f"/{page}/?replay={reply.json()['id']}").status_code == 200


def test_the_page_has_a_box_for_every_flag_of_the_command(signed_in):
    form = Form.at(signed_in, "/traces/new/")
    assert set(form.posted) >= {*TraceMapping.model_fields, *Figures.model_fields}


@pytest.fixture
def shop(user):
    """Its worker is said to have fewer slots than it had, so the backtest misses."""
    return library.add(user, shop_events(pay="mail").encode(), "shop.jsonl", library.Upload(concurrency=2))


def test_the_page_sets_recorded_beside_simulated_and_says_what_not_to_trust(signed_in, shop):
    page = signed_in.get(shop.get_absolute_url())
    sections = {each.name: each for each in page.context["sections"]}

    assert next(iter(sections)) == "all jobs"
    assert all(len(each.charts) == 1 for each in sections.values())
    assert "p95 wait" in [each.label for each in sections["shop.charge"].figures if not each.matches]
    shaded = {name for name, each in sections.items() if each.charts[0].layout["shapes"]}
    assert shaded == {"all jobs", "shop.charge"}
    for text in ("Do not trust this model", "every attempt of shop.charge failed", "Not known", "Not 3, as the most"):
        assert text in page.text
    assert "The fit misses the real" in page.text
    assert "<b>receipt" not in page.text


def verdict_of(experiment):
    run_waiting_pieces()
    return json.loads(Experiment.objects.get(pk=experiment.pk).result_json())["verdicts"][0]


@pytest.mark.parametrize("way", ["replay", "fit"])
def test_the_model_and_its_caveats_survive_every_way_through_the_site(signed_in, client, user, shop, way, tmp_path):
    imported = shop.experiment(way)
    assert imported.scenario.evidence.misses
    assert way == "fit" or imported.scenario.trace.incidents
    patient = '[[policies]]\nname = "patient"\nextends = "today"\ntypes."shop.charge".retry.max_attempts = 9\n'
    file = text_of(signed_in.get(f"{shop.get_absolute_url()}experiment?way={way}")) + patient

    Form.at(signed_in, f"/compare/?{way}={shop.pk}").press("run")
    ran = Experiment.objects.get().definition
    assert (ran.scenario, ran.policies[0].model_dump()) == (imported.scenario, imported.policies[0].model_dump())

    Form.at(signed_in, "/compare/").importing(file).press("run")
    first = Experiment.objects.latest("created_at")
    Form.at(signed_in, f"/compare/?from={first.pk}").press("run")
    signed_in.post(f"{first.get_absolute_url()}rerun/", {"seed": imported.scenario.seed})
    signed_in.post("/api/experiments", file, content_type="application/toml")
    later = Experiment.objects.filter(created_at__gte=first.created_at)
    assert len(later) == 4
    for each in later:
        today, changed = each.definition.policies
        assert (each.definition.scenario, today.types) == (imported.scenario, imported.policies[0].types)
        assert changed.rules_for("pay", "shop.charge").retry == today.rules_for("pay", "shop.charge").retry.model_copy(
            update={"max_attempts": 9}
        )
    later.exclude(pk=first.pk).delete()

    assert verdict_of(first)["compared_with"] in ("today", "patient")
    shared = first.share_links.create(author=user).get_absolute_url()
    for tail in ("", "report.html", "result.md"):
        assert "Do not rely on this" in client.get(shared + tail).text
    (tmp_path / "download").write_bytes(client.get(shared + "spec").content)
    assert engine.run(engine.load(tmp_path / "download")).model_dump_json() == later.all().get().result_json()

    Form.at(signed_in, f"/scenarios/new/?{way}={shop.pk}").press("save")
    Form.at(signed_in, f"/policies/new/?{way}={shop.pk}").press("save")
    saved, policy = SavedScenario.objects.get(), SavedPolicy.objects.get()
    Form.at(signed_in, f"/compare/?scenario={saved.pk}&policy={policy.pk}").press("run")
    again = Experiment.objects.latest("created_at").definition
    assert (again.scenario, again.policies[0].model_dump()) == (imported.scenario, imported.policies[0].model_dump())


def test_tuning_varies_the_retries_where_today_sets_them_and_has_today_as_its_baseline(signed_in, user):
    from engine.tuning import Space

    shop = library.add(user, shop_events().encode(), "shop.jsonl", library.Upload())
    form = Form.at(signed_in, f"/tune/?replay={shop.pk}")
    form["budget"] = "300"
    form.press("run")
    tuning = Experiment.objects.get()

    own = {f"policy.types.shop.charge.retry.{key}" for key in ("max_attempts", "base")}
    assert set(tuning.definition.vary) == own | {"scenario.pools.0.workers", "scenario.pools.1.workers"}
    space = Space(tuning.definition)
    assert space.cell(space.today).setup.policy.model_dump() == shop.experiment("replay").policies[0].model_dump()
    run_waiting_pieces()
    cells = json.loads(Experiment.objects.get().result_json())["cells"]
    lost = [each["metrics"]["lost"] for each in cells]
    assert min(lost) < 1 < max(lost)  # Today is among them.


def test_a_key_that_job_types_override_is_said_not_to_reach_them(signed_in, shop):
    form = Form.at(signed_in, f"/compare/?replay={shop.pk}")
    row = form.add("experiment.vary")
    form[f"{row}.key"], form[f"{row}.value:plain"] = "policy.retry.max_attempts", "3, 9"
    advice = form.press("preview").context["advice"]
    assert any('vary "policy.types.shop.charge.retry.max_attempts"' in each.message for each in advice)


def refuse(*_):
    raise spec_error((), "it is too odd")


@pytest.mark.parametrize("is_refused", [False, True])
def test_an_upload_from_before_there_were_models_gets_one_and_runs(signed_in, user, monkeypatch, is_refused):
    old = library.add(user, WITH_KEYS.encode(), "old.csv", library.Upload())
    Trace.objects.update(model={})
    if is_refused:
        monkeypatch.setattr("engine.importing.model.Model", refuse)

    assert ("it is too odd" in signed_in.get(old.get_absolute_url()).text) == is_refused
    assert Form.at(signed_in, f"/policies/new/?replay={old.pk}")["about.name"] == "today"
    for way in ("replay", "fit"):
        Form.at(signed_in, f"/compare/?{way}={old.pk}").press("run")
    run_waiting_pieces()

    assert [each.cells.get(index=0).load().metrics["done"] for each in Experiment.objects.all()] == [60, 60]
