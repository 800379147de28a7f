"""`terraform show -json` of a state or of a plan, and a state file itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from engine.importing.configs.documents import MAX_DEPTH, Node, Unresolved, as_name
from engine.importing.configs.sqs import Stack, function_name, queue_name
from engine.importing.facts import Findings

_QUEUE, _FUNCTION, _MAPPING = "aws_sqs_queue", "aws_lambda_function", "aws_lambda_event_source_mapping"
_REDRIVE, _ALIAS = "aws_sqs_queue_redrive_policy", "aws_lambda_alias"
_LATER = Unresolved("the plan knows it only after apply")
_INDEX = re.compile(r'\[(?:"[^"]*"|\d+)\]')
_API_KEYS = {
    _QUEUE: {
        "visibility_timeout_seconds": "VisibilityTimeout",
        "message_retention_seconds": "MessageRetentionPeriod",
        "delay_seconds": "DelaySeconds",
        "redrive_policy": "RedrivePolicy",
        "fifo_queue": "FifoQueue",
    },
    _FUNCTION: {"timeout": "Timeout", "reserved_concurrent_executions": "ReservedConcurrentExecutions"},
    _MAPPING: {
        "batch_size": "BatchSize",
        "maximum_batching_window_in_seconds": "MaximumBatchingWindowInSeconds",
        "function_response_types": "FunctionResponseTypes",
        "filter_criteria": "FilterCriteria",
        "provisioned_poller_config": "ProvisionedPollerConfig",
        "enabled": "Enabled",
    },
}


@dataclass(eq=False)
class _Resource:
    type: str
    values: Node  # Its path is its address.

    @property
    def block(self) -> str:
        """Its address in the configuration, which has no `count` or `for_each` keys."""
        return _INDEX.sub("", self.values.path)

    @property
    def name(self) -> str:
        return as_name(
            self.values["function_name" if self.type == _FUNCTION else "name"].text or self.values.path[-100:]
        )


def _shown(module: Node, depth: int = 0) -> Iterator[_Resource]:
    for each in module["resources"].rows:
        if each["mode"].text != "data":
            yield _Resource(each["type"].text, each["values"].named(each["address"].text))
    for child in module["child_modules"].rows if depth < MAX_DEPTH else ():
        yield from _shown(child, depth + 1)


def _stored(state: Node) -> Iterator[_Resource]:
    for each in (each for each in state["resources"].rows if each["mode"].text != "data"):
        address = ".".join(filter(None, (each[key].text for key in ("module", "type", "name"))))
        for instance in each["instances"].rows:
            index = f'["{instance["index_key"].text}"]' if instance["index_key"] else ""
            yield _Resource(each["type"].text, instance["attributes"].named(address + index))


class _Configuration:
    """A plan has no ARN of what it will create, only the references between its blocks."""

    def __init__(self, root: Node, resources: list[_Resource]) -> None:
        self.expressions: dict[str, Node] = {}  # By the address of a resource or of a module's call.
        self.outputs: dict[str, Node] = {}
        self.by_block: dict[str, list[_Resource]] = {}
        for resource in resources:
            self.by_block.setdefault(resource.block, []).append(resource)
        modules = [("", root)]
        for prefix, module in modules:
            self.expressions |= {
                prefix + each["address"].text: each["expressions"] for each in module["resources"].rows
            }
            self.outputs |= {prefix + name: each["expression"] for name, each in module["outputs"].entries}
            for name, call in module["module_calls"].entries:
                self.expressions[f"{prefix}module.{name}"] = call["expressions"]
                modules.append((f"{prefix}module.{name}.", call["module"]))

    def expression(self, resource: _Resource, key: str) -> Node:
        return self.expressions.get(resource.block, Node(None, ""))[key]

    def referred(self, resource: _Resource, key: str, kind: str) -> _Resource | None:
        """The resource of a kind that an argument names, through variables, outputs and aliases."""
        waiting, seen = [(_module_of(resource.block), self.expression(resource, key))], set[str]()
        found: list[_Resource] = []
        indexes = _INDEX.findall(resource.values.path)
        for prefix, expression in waiting:
            for reference in (each.text for each in expression["references"].rows):
                indexes += _INDEX.findall(reference)
                parts = _INDEX.sub("", reference).split(".")
                block = prefix + ".".join(parts[: 3 if parts[0] == "module" else 2])
                if block in seen or len(parts) < 2:
                    continue
                seen.add(block)
                if parts[0] == "var" and (call := self.expressions.get(prefix[:-1])):
                    waiting.append((_module_of(prefix[:-1]), call[parts[1]]))
                elif block in self.outputs:
                    waiting.append((f"{prefix}module.{parts[1]}.", self.outputs[block]))
                elif parts[0] == _ALIAS and block in self.expressions:
                    waiting.append((prefix, self.expressions[block]["function_name"]))
                elif parts[0] == kind:
                    found += self.by_block.get(block, ())
        if len(found) > 1:
            found = [each for each in found if set(_INDEX.findall(each.values.path)) <= set(indexes)]
        return found[0] if len(found) == 1 else None


def _module_of(block: str) -> str:
    return "".join(f"{part}." for part in block.split(".")[:-2])


def add_terraform(stack: Stack, document: Node, found: Findings) -> None:
    root = (document["planned_values"] or document["values"])["root_module"]
    resources = [each for each in (_shown(root) if root else _stored(document)) if each.type in (*_API_KEYS, _REDRIVE)]
    configuration = _Configuration(document["configuration"]["root_module"], resources)
    of_kind = {kind: [each for each in resources if each.type == kind] for kind in (*_API_KEYS, _REDRIVE)}

    def value(resource: _Resource, key: str) -> Any:
        is_pending = key not in resource.values.table and configuration.expression(resource, key)
        return _LATER if is_pending else resource.values[key].value

    def described(resource: _Resource) -> Node:
        return resource.values.holding({api: value(resource, key) for key, api in _API_KEYS[resource.type].items()})

    def named(resource: _Resource, key: str, kind: str) -> str:
        if address := resource.values[key].text:
            return queue_name(address) if kind == _QUEUE else function_name(address)
        referred = configuration.referred(resource, key, kind)
        return referred.name if referred else of_kind[kind][0].name if len(of_kind[kind]) == 1 else ""

    stack.queues |= {each.name: described(each) for each in of_kind[_QUEUE]}
    stack.functions |= {each.name: described(each) for each in of_kind[_FUNCTION]}
    for each in of_kind[_REDRIVE]:
        if queue := stack.queues.get(named(each, "queue_url", _QUEUE)):
            queue.table["RedrivePolicy"] = value(each, "redrive_policy")
    for each in of_kind[_MAPPING]:
        arn = each.values["event_source_arn"].text
        if (arn and ":sqs:" not in arn) or each.values["starting_position"]:
            continue
        key = named(each, "event_source_arn", _QUEUE), named(each, "function_name", _FUNCTION)
        if not all(key):
            what = f"Which queue and function {each.values} joins: {_LATER.why}. It is left out."
            found.lacks(what, "Give `terraform show -json` of the state.")
            continue
        stack.mappings[key] = mapping = described(each)
        for scaling in each.values["scaling_config"].rows:
            mapping.table["ScalingConfig"] = {"MaximumConcurrency": scaling["maximum_concurrency"].value or None}
