from django.urls import path

from experiments.auditing import showing, starting
from experiments.views.access import by_id

urlpatterns = [
    path("audit/", starting.start, name="audit"),
    path("experiments/<uuid:pk>/findings/<int:number>/replay/", by_id(showing.replay), name="audit-replay"),
]
