from django.urls import path

from experiments.traces import views

urlpatterns = [
    path("", views.traces, name="traces"),
    path("new/", views.upload, name="trace-new"),
    path("<uuid:trace_id>/", views.trace, name="trace"),
    path("<uuid:trace_id>/file", views.file, name="trace-file"),
    path("<uuid:trace_id>/experiment", views.experiment_file, name="trace-experiment"),
    path("<uuid:trace_id>/sandbox/", views.sandbox, name="trace-sandbox"),
    path("<uuid:trace_id>/delete/", views.delete, name="trace-delete"),
]
