"""Two experiments side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from engine import CellResult
from engine.metrics import METRICS
from engine.planning.cells import expand, is_circumstance
from engine.results.relevance import unused_metrics
from engine.spec.goals import Figure
from experiments.models import Experiment
from experiments.results.changes import Baseline, Change, change_of
from experiments.results.choices import Choices
from experiments.results.differences import differences, settings_of
from experiments.results.entries import TableEntry, entry
from experiments.results.findings import judged_by
from experiments.views.history import valid_ids
from experiments.views.stored import StoredCells, definition_of, findings_of, grid_of, replications_text

ROWS_A_PAGE = 20
MAX_OPTIONS = 300


class Side:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.grid, self.cells = experiment, grid_of(experiment), StoredCells(experiment)
        self.definition = definition_of(experiment)
        self.objective = judged_by(self.grid, experiment.verdicts)
        self.points = self.cells.points(self.objective)
        self.index_of = {point.name: index for index, point in self.points.items()}
        self.findings = findings_of(experiment)
        self.replications = replications_text(experiment)

    @property
    def verdict(self) -> str:
        if self.experiment.is_audit:
            return " ".join(verdict["text"] for verdict in self.experiment.verdicts)
        sentences = [each.text for each in self.findings.summary]
        if len(self.findings) == 1:
            sentences.append(self.findings.of_case(0).verdict.text)
        return " ".join(sentences) or self.experiment.headline

    @property
    def settings(self) -> dict[str, Any]:
        """In today's keys, so that those which are newer than one of the two are no difference."""
        definition = self.definition
        policies = [settings_of(policy, definition.scenario.pools) for policy in definition.policies]
        return definition.model_dump(mode="json", exclude={"name", "description"}) | {"policies": policies}

    def settings_of_cell(self, index: int) -> dict[str, Any]:
        """As they ran, with the values of `vary` in their places."""
        setup = expand(self.grid.alone(index))[0].setup
        scenario = setup.resolved.scenario
        policy = settings_of(setup.policy, scenario.pools) | {"name": ""}
        return {"policy": policy, "scenario": scenario.model_dump(mode="json")}

    def seed_of(self, cell: CellResult) -> object:
        return cell.values.get("scenario.seed", self.definition.scenario.seed)

    @property
    def first_replication(self) -> int:
        """A tuning's finalists are run on replications that its search did not use."""
        return int(self.experiment.tuning["search"]["first_replication"]) if self.experiment.is_tuning else 0

    def circumstances_of(self, cell: CellResult) -> object:
        """All that decides which jobs it meets, and a little more."""
        varied = {key: value for key, value in cell.values.items() if is_circumstance(key)}
        return self._scenario, varied

    @cached_property
    def _scenario(self) -> dict[str, Any]:
        return self.grid.experiment.scenario.model_dump(exclude={"pools"})

    def chosen(self, choices: Choices, name: str) -> int:
        """The cell that the URL names, or else the leader."""
        wanted = (choices.number(name, self.grid.size), self.findings.leader(0), *self.points)
        return next(index for index in wanted if index is not None and index in self.points)

    def options(self, chosen: int) -> dict[str, str]:
        return {str(index): self.points[index].name for index in sorted({chosen, *list(self.points)[:MAX_OPTIONS]})}


@dataclass(frozen=True)
class Pair:
    label: str
    a: TableEntry
    b: TableEntry
    change: Change | None
    url: str = ""


@require_safe
def side_by_side(request: HttpRequest) -> HttpResponse:
    # The history's tick boxes all send `id`, newest first.
    if "id" in request.GET or not {"a", "b"} <= request.GET.keys():
        ids = list(dict.fromkeys(valid_ids(request.GET.getlist("id"))))
        found = Experiment.objects.filter(pk__in=ids[:3]).order_by("created_at").values_list("pk", flat=True)
        if len(ids) == len(found) == 2:
            return redirect(request.path + Choices({}).url(a=found[0], b=found[1]))
    elif ids := valid_ids([request.GET["a"], request.GET["b"]]):
        a, b = (Side(get_object_or_404(Experiment.objects.defer("spec"), pk=pk)) for pk in ids)
        return _show(request, a, b)
    messages.warning(request, "Tick exactly two experiments to see them side by side.")
    return redirect("history")


def _show(request: HttpRequest, a: Side, b: Side) -> HttpResponse:
    choices = Choices(request.GET.dict())
    context = {
        "sides": [("A", a), ("B", b)],
        "differences": differences([a.settings, b.settings]),
        "swap_url": Choices({}).url(a=b.experiment.pk, b=a.experiment.pk),
    }
    if not (a.points and b.points):
        return render(request, "pages/side_by_side.html", context)

    first, second = a.chosen(choices, "cell_a"), b.chosen(choices, "cell_b")
    common = [name for name in a.index_of if name in b.index_of]
    page = Paginator(common, ROWS_A_PAGE).get_page(request.GET.get("page"))
    of_a = a.cells.load({first, *(a.index_of[name] for name in page)})
    of_b = b.cells.load({second, *(b.index_of[name] for name in page)})
    figures = list(dict.fromkeys([a.objective, Figure(METRICS["lost"])]))

    def pair(label: str, i: int, j: int, figure: Figure) -> Pair:
        before, after = of_a[i], of_b[j]
        comparisons = max(a.findings.comparisons(i), b.findings.comparisons(j))
        change = change_of(after, Baseline(before, comparisons, not why_unpaired(a, b, before, after)), figure)
        url = choices.url(cell_a=i, cell_b=j)
        return Pair(label, entry(before, figure), entry(after, figure), change, url)

    unused = unused_metrics(a.definition, [of_a[first]]) & unused_metrics(b.definition, [of_b[second]])
    every = [Figure(metric) for name, metric in METRICS.items() if name not in unused]
    every += dict.fromkeys(each.of for cell in (of_a[first], of_b[second]) for each in cell.worst_windows)
    metrics = [pair(figure.label, first, second, figure) for figure in every]
    shown = [(first, second), *((a.index_of[name], b.index_of[name]) for name in page)]
    if max(a.grid.size, b.grid.size) > 1:
        context["cell_differences"] = differences([a.settings_of_cell(first), b.settings_of_cell(second)])
    context |= {
        "unpaired": list(dict.fromkeys(why for i, j in shown for why in why_unpaired(a, b, of_a[i], of_b[j]))),
        "is_uneven": any(of_a[i].replications != of_b[j].replications for i, j in shown),
        "selects": [
            choices.select("cell_a", "Configuration of A", a.options(first), str(first)),
            choices.select("cell_b", "Configuration of B", b.options(second), str(second)),
        ],
        "metrics": [row for row in metrics if {row.a.value, row.b.value} - {"–", "0", "0 s"}],
        "page": page,
        "figures": figures,
        "common": [[pair(name, a.index_of[name], b.index_of[name], figure) for figure in figures] for name in page],
    }
    return render(request, "pages/side_by_side.html", context)


def why_unpaired(a: Side, b: Side, first: CellResult, second: CellResult) -> list[str]:
    """Empty if the replications that both cells had met the same jobs and the same random draws."""
    reasons = {
        "the engine versions differ": a.experiment.engine_version != b.experiment.engine_version,
        "the seeds differ": a.seed_of(first) != b.seed_of(second),
        "a tuning's finalists have runs of their own": a.first_replication != b.first_replication,
    }
    if found := [reason for reason, applies in reasons.items() if applies]:
        return found
    if first.workload == second.workload:
        return []
    # The digest is of the first round of replications, so it also differs where only their number does.
    if a.definition.replications == b.definition.replications:
        return ["they met different jobs"]
    as_many = all(one == other for one, other in zip(first.samples["jobs"], second.samples["jobs"], strict=False))
    return [] if as_many and a.circumstances_of(first) == b.circumstances_of(second) else ["their scenarios differ"]
