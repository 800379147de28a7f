"""A queue that its template calls "Orders" is deployed as "shop-Orders-1AbCdEfGhIjK", and its jobs name that."""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.importing.facts import Fact, FactPath, Findings
from engine.importing.stand_ins import JOBS_OF_QUEUE

_GENERATED = re.compile(r".+-([A-Za-z0-9]+)-[A-Za-z0-9]{12,13}(\.fifo)?")


def _queue_of(fact: Fact) -> object:
    if fact.path[0] != "job_types":
        return None
    if len(fact.path) == 2 and isinstance(fact.value, dict):
        return fact.value.get("queue")
    return fact.value if fact.path[2:] == ("queue",) else None


def with_deployed_names(findings: Sequence[Findings]) -> Sequence[Findings]:
    queues = {queue for each in findings for fact in each.facts if isinstance(queue := _queue_of(fact), str)}
    deployed: dict[str, list[str]] = {}
    for match in filter(None, map(_GENERATED.fullmatch, queues)):
        deployed.setdefault(match[1], []).append(match[0])
    names = {name: found[0] for name, found in deployed.items() if len(found) == 1 and name not in queues}

    def renamed(path: FactPath) -> FactPath:
        at = 2 if path[:2] == ("policy", "queues") else 1 if path[:1] == (JOBS_OF_QUEUE,) else len(path)
        return tuple(names.get(part, part) if index == at else part for index, part in enumerate(path))

    def fact_of(fact: Fact) -> Fact:
        is_list = (fact.path[0], *fact.path[2:]) == ("pools", "queues")
        value = [names.get(queue, queue) for queue in fact.value] if is_list else fact.value
        return replace(fact, path=renamed(fact.path), value=value)

    return [
        replace(
            each,
            facts=[fact_of(fact) for fact in each.facts],
            unknowns=[unknown.model_copy(update={"path": renamed(unknown.path)}) for unknown in each.unknowns],
        )
        for each in findings
    ]
