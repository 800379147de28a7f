"""How often intervals, requirements and verdicts are right, against very long runs."""
