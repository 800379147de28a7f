from django.test import Client

from experiments.execution import leases

SMALL = {
    "name": "Oldest or shortest first?",
    "replications": 3,
    "scenario": {"jobs": 300, "job_types": [{"rate": 3, "duration": {"dist": "exponential", "mean": 1}}]},
    "policies": [{"name": "fifo", "order": "fifo"}, {"name": "sjf", "order": "sjf"}],
}


def client_of(user, **options):
    client = Client(**options)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def run_waiting_pieces():
    from experiments.execution.pieces import execute

    while piece := leases.claim("test"):
        execute(piece, lambda progress: None)
