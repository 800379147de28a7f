"""One of everything that the site stores, and a reader who follows every link to it."""

import re
from collections import Counter, deque
from html import unescape
from io import BytesIO
from urllib.parse import parse_qsl, urljoin, urlsplit

from django.urls import resolve

import engine
from experiments import execution
from experiments.models import ApiToken, Experiment, SavedPolicy, SavedScenario
from experiments.sandbox import actions, lifecycle
from experiments.sandbox.transactions import transact
from experiments.traces import library, receiving
from tests.helpers import run_waiting_pieces
from tests.schedules.scheduling import new_schedule, run

_LINK = re.compile(r'\s(?:href|hx-get)="([^"#]+)')


def populate(user, name):
    """Everything that has a name is called `name`."""
    job_type = {"name": name, "queue": name, "rate": 1, "dependency": name, "fail_rate": 0.2}
    scenario = {
        "jobs": 30,
        "job_types": [job_type, {"name": "other", "rate": 0.2}],
        "pools": [{"name": name, "workers": 2}],
        "dependencies": [{"name": name}],
        "incidents": [{"kind": "outage", "at": 2, "duration": 2}, {"kind": "crash", "at": 5}],
    }
    policy = {"retry": {"max_attempts": 2}, "delivery": {"lease": 30}, "queues": {name: {"timeout": 9}}}
    spec = {"name": name, "description": name, "replications": 2, "scenario": scenario}
    spec |= {"policies": [policy | {"name": name}], "require": [f"{name}.lost < 50%"]}
    quoted = name.replace('"', '""')
    rows = "".join(f'{at},{1 + at % 3},"{quoted}"\n' for at in range(30))
    trace = library.add(user, f"at,duration,type\n{rows}".encode(), "jobs.csv", library.Upload(name=name))
    saved = SavedScenario.objects.create(author=user, name=name, description=name, spec=scenario)

    def submit(tune=False, **changes):
        return execution.submit(
            user, engine.parse(engine.Experiment, spec | changes), tune=tune, audit="audit" in changes
        )

    workers = {"scenario.pools.0.workers": [1, 2, 3]}
    compared = submit(policies=[*spec["policies"], {"name": "celery", "preset": "celery"}])
    Experiment.objects.filter(pk=compared.pk).update(notes=name)
    samples = {
        "experiment": compared,
        "sweep": submit(vary=workers),
        "map": submit(vary=workers | {"scenario.job_types.1.queue": [name, "other"]}),
        "tuning": submit(vary=workers, tune=True),
        "audit": submit(audit={"faults": ["crash"]}, policies=[{"name": name, "preset": "celery"}]),
        "traced": submit(scenario=scenario | {"trace": {"id": str(trace.pk)}}),
        "link": compared.share_links.create(author=user),
        "token": ApiToken.issue(user, name)[0],
        "trace": trace,
        "scenario": saved,
        "policy": SavedPolicy.objects.create(author=user, name=name, description=name, spec=policy),
    }
    source = receiving.SentFile(name, 5, BytesIO(b"at\n0\n"))
    samples["import"] = receiving.receive(user, [source], library.Upload(name=name))
    run_waiting_pieces()
    policies = {str(samples["policy"].pk): name}
    samples["schedule"] = new_schedule(user, name=name, scenario=saved, policies=policies, require=f"{name}.done < 1")
    run(samples["schedule"])
    samples["sandbox"] = sandbox = lifecycle.create(user, engine.parse(engine.Experiment, spec))
    transact(sandbox.pk, lambda txn: actions.set_controls(txn, actions.Controls(running=False)), user)
    transact(sandbox.pk, lambda txn: actions.send(txn, actions.NewJob(type=name, body=name)), user)
    samples["cancelled"] = submit()
    execution.cancel(samples["cancelled"], user)
    samples["waiting"] = submit()
    return samples


def crawl(client, starts, most_alike=1):
    """Each URL that links lead to, with its reply. Of those that differ only in their values, a few are read."""
    waiting, seen, alike = deque(starts), set(starts), Counter()
    while waiting:
        url = waiting.popleft()
        reply = client.get(url, follow=True)
        yield url, reply
        if "Content-Disposition" in reply or not reply["Content-Type"].startswith("text/html"):
            continue
        for link in (urljoin(url, unescape(link)) for link in _LINK.findall(reply.text)):
            parts = urlsplit(link)
            if parts.scheme or link in seen or link.startswith(("/static/", "/admin/")):
                continue
            seen.add(link)
            kind = resolve(parts.path).view_name, frozenset(dict(parse_qsl(parts.query)))
            alike[kind] += 1
            if alike[kind] <= most_alike:
                waiting.append(link)


def front_doors(samples):
    """The home page, each thing's own, and those that only scripts lead to."""
    own = [thing.get_absolute_url() for thing in samples.values() if hasattr(thing, "get_absolute_url")]
    replay = f"{samples['experiment'].get_absolute_url()}replay/"
    scripted = [replay + part for part in ("outline", "window", "jobs", "story?job=0", "log", "log.csv")]
    return [*own, "/", *scripted, f"{samples['sandbox'].get_absolute_url()}live/?job=0"]
