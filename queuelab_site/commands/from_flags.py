"""`simulate` and `compare`: an experiment made from flags."""

from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import engine
from engine.spec.errors import Problem, SpecError, spec_error
from engine.spec.matrix import BACKOFFS, ORDERS, matrix_policies
from engine.spec.values import parse_time
from queuelab_site.commands.arguments import FLAGS
from queuelab_site.commands.execution import execute

DEFAULT_FAULT_SECONDS = 10
_FLAG_OF_KEY = {flag.key: flag.name for flag in FLAGS} | {"replications": "--replications"}


def simulate(options: Namespace) -> int:
    orders, backoffs = _names("--order", options.order, ORDERS), _names("--backoff", options.backoff, BACKOFFS)
    if len(orders) * len(backoffs) > 1:
        raise spec_error(("--order" if len(orders) > 1 else "--backoff",), "takes one name; use compare for a list")
    return execute(_planned(options, orders, backoffs), options)


def compare(options: Namespace) -> int:
    orders, backoffs = _names("--policies", options.order, ORDERS), _names("--backoffs", options.backoff, BACKOFFS)
    return execute(_planned(options, orders, backoffs), options)


def _names(flag: str, text: str, known: Collection[str]) -> list[str]:
    names = [name.strip().lower() for name in text.split(",") if name.strip()]
    for name in names or [text]:
        if name not in known:
            raise spec_error((flag,), f"must be from {', '.join(known)}, not {name!r}")
    return names


def _values(options: Namespace) -> dict[str, Any]:
    given = {flag.dest: getattr(options, flag.dest) for flag in FLAGS if getattr(options, flag.dest) is not None}
    values = {flag.dest: flag.default for flag in FLAGS} | given
    # Backoff is a trade-off only when faults last. But a failure rate that is given alone means what it says.
    if not given.keys() & {"fail_rate", "fault_duration"}:
        values["fault_duration"] = DEFAULT_FAULT_SECONDS
    for name in ("timeout", "fault_duration", "dur_min", "dur_max"):
        # A bad time is left for the spec to explain.
        with suppress(ValueError):
            values[name] = parse_time(values[name])
    if not any(isinstance(values[end], str) for end in ("dur_min", "dur_max")):
        if "dur_max" not in given:
            values["dur_max"] = max(values["dur_min"], values["dur_max"])
        elif "dur_min" not in given:
            values["dur_min"] = min(values["dur_min"], max(values["dur_max"], 0))
    return values | {name: values[name] or None for name in ("timeout", "fault_duration")}


def _planned(options: Namespace, orders: list[str], backoffs: list[str]) -> engine.Plan:
    data: dict[str, Any] = {
        "name": f"queuelab {options.command}",
        "replications": options.replications,
        "scenario": {"job_types": [{"duration": {"dist": "uniform"}}], "pools": [{}]},
        "policies": [{"retry": {}}],
    }
    values = _values(options)
    for flag in FLAGS:
        *tables, key = flag.key.split(".")
        table: Any = data
        for part in tables:
            table = table[int(part) if part.isdecimal() else part]
        table[key] = values[flag.dest]
    try:
        experiment = engine.parse(engine.Experiment, data)
        if experiment.scenario.pools[0].workers == 0:
            raise spec_error(("--workers",), "must be at least 1")
        if not experiment.scenario.job_types[0].rate:
            raise spec_error(("--arr-rate",), "must be above 0")
        policies = tuple(matrix_policies(experiment.policies[0], orders, backoffs))
        return engine.plan(experiment.model_copy(update={"policies": policies}))
    except SpecError as error:
        raise SpecError(
            Problem((_FLAG_OF_KEY.get(problem.field, problem.field),), problem.message) for problem in error.problems
        ) from None
