import json

import yaml

import engine
from engine.importing.assembling import assemble
from engine.importing.configs import kind_of, read_configs
from engine.importing.facts import Basis, Findings


class Imported:
    """Configuration, with a type of job in each of its queues."""

    def __init__(self, files, queues=None, keyed=False):
        texts = {name: each if isinstance(each, str) else json.dumps(each, indent=2) for name, each in files.items()}
        self.found = read_configs((name, kind_of(text), text) for name, text in texts.items())
        served = [queue for fact in self.found.facts if fact.path[2:] == ("queues",) for queue in fact.value]
        jobs = Findings()
        for queue in queues or served or ["default"]:
            row = {"queue": queue, "rate": 1, "duration": 1} | ({"keys": {"count": 5}} if keyed else {})
            jobs.add(("job_types", queue), row, "a dashboard", Basis.INFERRED)
        jobs.add(("scenario", "duration"), 60, "a dashboard", Basis.INFERRED)
        self.assembled = assemble([self.found, jobs])
        self.experiment = engine.parse(engine.Experiment, self.assembled.experiment)
        engine.plan(self.experiment)
        (self.policy,) = self.assembled.experiment["policies"]
        self.pools = {row["name"]: row for row in self.assembled.experiment["scenario"]["pools"]}
        self.sizes = {name: (row["workers"], row["concurrency"], row.get("queues")) for name, row in self.pools.items()}
        self.unknowns = "\n".join(each.what for each in self.assembled.unknowns)
        self.sources = {each.key: each.source for each in self.assembled.origins}

    def rules(self, queue):
        return self.experiment.policies[0].rules_for(queue)


def deployment(name, command, replicas=2, env=None, grace=None, namespace=None, **container):
    container |= {"name": "app", "args": command.split() if isinstance(command, str) else command}
    container["env"] = [
        {"name": key} | ({"valueFrom": value} if isinstance(value, dict) else {"value": value})
        for key, value in (env or {}).items()
    ]
    pod = {"containers": [container], "terminationGracePeriodSeconds": grace}
    spec = {"replicas": replicas, "template": {"spec": pod}}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def scaler(kind, target, annotations=None, **spec):
    metadata = {"name": f"scaler-{len(target)}", "annotations": annotations}
    return {"apiVersion": "v", "kind": kind, "metadata": metadata, "spec": {"scaleTargetRef": {"name": target}} | spec}


def manifests(*objects):
    return yaml.safe_dump_all(objects)
