from django.urls import path

from experiments.traces import actions, views

urlpatterns = [
    path("", views.traces, name="traces"),
    path("new/", views.upload, name="trace-new"),
    path("<uuid:trace_id>/", views.trace, name="trace"),
    path("<uuid:trace_id>/file", views.file, name="trace-file"),
    path("<uuid:trace_id>/experiment", views.experiment_file, name="trace-experiment"),
    path("<uuid:trace_id>/sandbox/", actions.sandbox, name="trace-sandbox"),
    path("<uuid:trace_id>/change/", actions.change, name="trace-change"),
    path("<uuid:trace_id>/replay/", actions.replay, name="trace-replay"),
    path("<uuid:trace_id>/schedule/", actions.schedule, name="trace-schedule"),
    path("<uuid:trace_id>/delete/", views.delete, name="trace-delete"),
]
