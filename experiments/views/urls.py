from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from experiments.views import actions, downloads, experiment, export, history, home, side_by_side
from experiments.views.access import View, by_id, by_token

EXPERIMENT = "experiments/<uuid:pk>/"

# All that a share link opens, by path and the ending of the URL's name.
READING: list[tuple[str, View, str]] = [
    ("", experiment.results, ""),
    ("progress/", experiment.progress, "-progress"),
    ("cells/<int:index>/", experiment.cell, "-cell"),
    ("setup/", experiment.setup, "-setup"),
    ("result.csv", downloads.as_csv, "-csv"),
    ("result.json", downloads.as_json, "-json"),
    ("result.md", downloads.as_markdown, "-markdown"),
    ("report.html", downloads.report, "-report"),
    ("spec", downloads.spec, "-spec"),
]

urlpatterns = [
    path("", home.home, name="home"),
    path("recent/", home.recent, name="recent"),
    path("examples/", home.examples, name="examples"),
    path("examples/<slug:name>/run/", home.run_example, name="example-run"),
    path("history/", history.history, name="history"),
    path("history/side-by-side/", side_by_side.side_by_side, name="side-by-side"),
    *(path(EXPERIMENT + tail, require_safe(by_id(view)), name=f"experiment{name}") for tail, view, name in READING),
    *(path(f"share/<slug:token>/{tail}", by_token(view), name=f"shared{name}") for tail, view, name in READING),
    path(EXPERIMENT + "activity/", require_safe(by_id(experiment.activity)), name="experiment-activity"),
    path(EXPERIMENT + "log", require_safe(by_id(downloads.log)), name="experiment-log"),
    path(EXPERIMENT + "export/", by_id(export.of_cell), name="experiment-export"),
    path("policies/<slug:reference>/export/", export.of_policy, name="policy-export"),
    path(EXPERIMENT + "rerun/", by_id(actions.rerun), name="experiment-rerun"),
    path(EXPERIMENT + "notes/", by_id(actions.notes), name="experiment-notes"),
    path(EXPERIMENT + "cancel/", require_POST(by_id(actions.cancel)), name="experiment-cancel"),
    path(EXPERIMENT + "delete/", require_POST(by_id(actions.delete)), name="experiment-delete"),
    path(EXPERIMENT + "sharing/", by_id(actions.sharing), name="experiment-sharing"),
    path(EXPERIMENT + "sharing/<int:link>/revoke/", require_POST(by_id(actions.revoke)), name="experiment-revoke"),
]
