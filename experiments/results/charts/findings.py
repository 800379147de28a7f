"""An audit's findings as one chart."""

from collections.abc import Sequence

from engine.auditing.result import Finding
from experiments.results.charts.figure import Chart, colour, plain

SAFE, UNSAFE = colour(2), colour(3)
FULL = 2  # Times the size that it should survive. Longer bars would squash those that matter.


def margins(findings: Sequence[Finding]) -> Chart:
    """The faults have different units, so each size is a share of the one that it should survive."""
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(each.title) for each in findings],
        "x": [min(each.holds_at / each.aim, FULL) for each in findings],
        "text": [plain(f" survives {each.survives}") for each in findings],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": [SAFE if each.is_safe else UNSAFE for each in findings]},
    }
    layout = {
        "xaxis": {
            "tickformat": ".0%",
            "range": [0, 1.3 * FULL],
            "title": {"text": "Of what it should survive"},
        },
        "yaxis": {"autorange": "reversed", "automargin": True},
        "shapes": [{"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1, "line": {"dash": "dot"}}],
        "height": 160 + 26 * len(findings),
    }
    rows = [[each.title, each.survives, each.should_survive] for each in findings]
    return Chart("What it survives", [bars], layout, ["Fault", "Survives", "Should survive"], rows)
