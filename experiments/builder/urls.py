from django.urls import path, re_path

from experiments.builder import compare_views, library_views
from experiments.builder.search_editors import SweepEditor, TuneEditor
from experiments.models import SavedPolicy, SavedScenario

PK = "(?P<pk>[0-9]{1,18})"
SCENARIO, POLICY = {"model": SavedScenario, "noun": "scenario"}, {"model": SavedPolicy, "noun": "policy"}

urlpatterns = [
    path("compare/", compare_views.compare, name="compare"),
    path("sweep/", compare_views.compare, {"kind": SweepEditor}, name="sweep"),
    path("tune/", compare_views.compare, {"kind": TuneEditor}, name="tune"),
    path("scenarios/", library_views.scenarios, name="scenarios"),
    path("scenarios/new/", library_views.edit_scenario, name="scenario-new"),
    re_path(f"^scenarios/{PK}/$", library_views.edit_scenario, name="scenario"),
    re_path(f"^scenarios/{PK}/delete/$", library_views.delete, SCENARIO, name="scenario-delete"),
    path("policies/", library_views.policies, name="policies"),
    path("policies/new/", library_views.edit_policy, name="policy-new"),
    re_path(f"^policies/{PK}/$", library_views.edit_policy, name="policy"),
    re_path(f"^policies/{PK}/delete/$", library_views.delete, POLICY, name="policy-delete"),
]
