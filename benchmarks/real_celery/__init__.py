"""Real Celery workers beside their simulation: `python -m benchmarks.real_celery`."""
