from django.urls import path

from experiments.sandbox import views

urlpatterns = [
    path("sandboxes/", views.sandboxes, name="sandboxes"),
    path("sandboxes/<uuid:sandbox_id>/", views.sandbox, name="sandbox"),
    path("sandboxes/<uuid:sandbox_id>/live/", views.live, name="sandbox-live"),
    path("sandboxes/<uuid:sandbox_id>/reset/", views.reset, name="sandbox-reset"),
    path("sandboxes/<uuid:sandbox_id>/rerun/", views.run_again, name="sandbox-rerun"),
    path("sandboxes/<uuid:sandbox_id>/delete/", views.delete, name="sandbox-delete"),
    path("sandboxes/<uuid:sandbox_id>/save/", views.save, name="sandbox-save"),
]
