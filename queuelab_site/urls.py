from django.contrib import admin
from django.urls import include, path

from experiments.views import monitoring

urlpatterns = [
    path("", include("experiments.views.urls")),
    path("", include("experiments.builder.urls")),
    path("", include("experiments.accounts.urls")),
    path("traces/", include("experiments.traces.urls")),
    path("schedules/", include("experiments.schedules.urls")),
    path("", include("experiments.sandbox.urls")),
    path("", include("experiments.replay.urls")),
    path("", include("experiments.auditing.urls")),
    path("api/", include("experiments.api.urls")),
    path("healthz", monitoring.healthz, name="healthz"),
    path("metrics", monitoring.metrics, name="metrics"),
    path("status/", monitoring.status, name="status"),
    path("admin/", admin.site.urls),
]

handler500 = "experiments.common.storage.server_error"
