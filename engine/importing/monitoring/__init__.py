"""What dashboards have: replies of Prometheus and CloudWatch, Grafana's CSV downloads, and recordings of Prometheus.

A file is read into `series`. `meanings` tells what each measures, and `timeline` puts all on one grid of steps.
"""

from engine.importing.monitoring.reading import is_monitoring, read

__all__ = ["is_monitoring", "read"]
