from django.test import Client

from experiments.execution import leases

SMALL = {
    "name": "Oldest or shortest first?",
    "replications": 3,
    "scenario": {"jobs": 300, "job_types": [{"rate": 3, "duration": {"dist": "exponential", "mean": 1}}]},
    "policies": [{"name": "fifo", "order": "fifo"}, {"name": "sjf", "order": "sjf"}],
}
# It leaves `replications` out, and its cells end with 10, 40, 200 and 1,000.
ROUNDS = {
    "require": ["wait_p95 < 2"],
    "scenario": SMALL["scenario"] | {"pools": [{"workers": 4}]},
    "policies": SMALL["policies"],
    "vary": {"scenario.load": [0.1, 0.7, 0.85, 1, 1.1, 0.2]},
}


def client_of(user, **options):
    client = Client(**options)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def run_waiting_pieces():
    from experiments.execution.pieces import execute

    while piece := leases.claim("test"):
        execute(piece, lambda progress: None)
