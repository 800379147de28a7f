from django.urls import path

from experiments.schedules import views

urlpatterns = [
    path("", views.listing, name="schedules"),
    path("new/", views.edit, name="schedule-new"),
    path("timing/", views.timing, name="schedule-timing"),
    path("<int:pk>/", views.detail, name="schedule"),
    path("<int:pk>/state/", views.state, name="schedule-state"),
    path("<int:pk>/edit/", views.edit, name="schedule-edit"),
    path("<int:pk>/run/", views.run_now, name="schedule-run-now"),
    path("<int:pk>/pause/", views.pause, {"paused": True}, name="schedule-pause"),
    path("<int:pk>/resume/", views.pause, {"paused": False}, name="schedule-resume"),
    path("<int:pk>/delete/", views.delete, name="schedule-delete"),
    path("<int:pk>/runs/<int:number>/", views.open_run, name="schedule-run"),
    path("<int:pk>/runs/<int:number>/accept/", views.accept, name="schedule-accept"),
]
