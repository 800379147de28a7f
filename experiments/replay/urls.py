from django.urls import path
from django.views.decorators.http import require_safe

from experiments.replay import views
from experiments.views.access import View, by_id

_VIEWS: list[tuple[str, View, str]] = [
    ("", views.page, ""),
    ("outline", views.outline, "-outline"),
    ("parting", views.parting, "-parting"),
    ("window", views.window, "-window"),
    ("jobs", views.jobs, "-jobs"),
    ("story", views.story, "-story"),
    ("log", views.log, "-log"),
    ("log.csv", views.log_csv, "-csv"),
]

urlpatterns = [
    path(f"experiments/<uuid:pk>/replay/{tail}", require_safe(by_id(view)), name=f"replay{name}")
    for tail, view, name in _VIEWS
]
