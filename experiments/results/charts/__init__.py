"""Charts as plain data. `{% chart %}` puts one on a page, and static/js/charts.js draws it in the page's theme."""

from experiments.results.charts.figure import Chart, TimeScale, band, colour, line, plain, time_scale

__all__ = ["Chart", "TimeScale", "band", "colour", "line", "plain", "time_scale"]
