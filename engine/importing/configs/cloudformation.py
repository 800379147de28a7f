"""A CloudFormation or SAM template, with its parameters at their defaults."""

import re
from typing import Any

from engine.importing.configs.documents import MAX_DEPTH, Node, Unresolved, as_name, parse_documents
from engine.importing.configs.sqs import Stack, function_name, queue_name
from engine.importing.facts import Findings
from engine.importing.pool_matching import listed

_QUEUE, _MAPPING = "AWS::SQS::Queue", "AWS::Lambda::EventSourceMapping"
_SAM_FUNCTION = "AWS::Serverless::Function"
_FUNCTIONS = ("AWS::Lambda::Function", _SAM_FUNCTION)
_QUEUE_KEYS = ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds", "RedrivePolicy", "FifoQueue")
_FUNCTION_KEYS = ("Timeout", "ReservedConcurrentExecutions")
_MAPPING_KEYS = (
    *("BatchSize", "MaximumBatchingWindowInSeconds", "FunctionResponseTypes", "ScalingConfig", "Enabled"),
    *("FilterCriteria", "ProvisionedPollerConfig"),
)
_VARIABLE = re.compile(r"\$\{([^!${}]+)\}")
_AT_DEPLOY = Unresolved("it is worked out when the stack is deployed")
_LONGEST_TEXT, _MAX_STEPS = 4096, 1_000_000


def _text(value: Any) -> str | Unresolved:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, Unresolved) else _AT_DEPLOY if isinstance(value, dict | list) else str(value)


def _joined(parts: list[Any], separator: str = "") -> str | Unresolved:
    texts = [_text(part) for part in parts if part is not None]
    if unresolved := [each for each in texts if isinstance(each, Unresolved)]:
        return unresolved[0]
    if sum(len(str(each)) + len(separator) for each in texts) > _LONGEST_TEXT:
        return _AT_DEPLOY
    return separator.join(map(str, texts))


class _Template:
    def __init__(self, root: Node) -> None:
        self.root, self.resources = root, root["Resources"]
        self.defaulted: dict[str, None] = {}  # The parameters that some value rests on.
        self._conditions: dict[str, Any] = {}
        self._steps = 0

    def evaluate(self, value: Any, depth: int = 0) -> Any:
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > _MAX_STEPS:
            raise self.root.error("its conditions or functions refer to themselves, or are nested too deeply")
        if isinstance(value, list):
            return [self.evaluate(each, depth + 1) for each in value]
        if not isinstance(value, dict):
            return _AT_DEPLOY if isinstance(value, str) and "{{resolve:" in value else value
        name = next(iter(value), "")
        if len(value) == 1 and (name in ("Ref", "Condition") or name.startswith("Fn::")):
            return self._call(name.removeprefix("Fn::"), value[name], depth + 1)
        return {key: self.evaluate(inner, depth + 1) for key, inner in value.items()}

    def _call(self, function: str, given: Any, depth: int) -> Any:
        if function == "If" and isinstance(given, list) and len(given) == 3:
            holds = self.condition(str(given[0]), depth)
            return holds if isinstance(holds, Unresolved) else self.evaluate(given[1 if holds else 2], depth)
        match function, self.evaluate(given, depth):
            case "Ref", str(name):
                return self._ref(name, depth)
            case "GetAtt", str(name) | [str(name), *_]:
                return self.name_of(name.partition(".")[0], depth)
            case "Condition", str(name):
                return self.condition(name, depth)
            case "Equals", [first, second]:
                both = _joined([first, second])
                return both if isinstance(both, Unresolved) else _text(first) == _text(second)
            case "Not", [holds]:
                return holds if isinstance(holds, Unresolved) else not holds
            case (("And" | "Or"), list(terms)):
                decisive = function == "Or"
                unresolved = (each for each in terms if isinstance(each, Unresolved))
                return decisive if any(each is decisive for each in terms) else next(unresolved, not decisive)
            case "FindInMap", [first, second, third, *more]:
                if isinstance(keys := _joined([first, second, third]), Unresolved):
                    return keys
                entry = self.root["Mappings"][str(_text(first))][str(_text(second))][str(_text(third))]
                default = more[0].get("DefaultValue") if more and isinstance(more[0], dict) else _AT_DEPLOY
                return entry.value if entry else default
            case "Join", [str(separator), list(parts)]:
                return _joined(parts, separator)
            case "Sub", str(text):
                return self._substituted(text, {}, depth)
            case "Sub", [str(text), dict(variables)]:
                return self._substituted(text, variables, depth)
            case "ToJsonString", table:
                return table
        return _AT_DEPLOY

    def _substituted(self, text: str, variables: dict[str, Any], depth: int) -> str | Unresolved:
        parts: list[Any] = _VARIABLE.split(text)
        parts[1::2] = [
            variables[name] if name in variables else self._ref(name.partition(".")[0], depth) for name in parts[1::2]
        ]
        return _joined(parts)

    def _ref(self, name: str, depth: int) -> Any:
        if name in self.root["Parameters"].table:
            parameter = self.root["Parameters"][name]
            is_hidden = parameter["NoEcho"].is_true or parameter["Type"].text.startswith("AWS::SSM::")
            if is_hidden or "Default" not in parameter.table:
                return Unresolved(f"the parameter {as_name(name)} has no value in the template")
            self.defaulted[name] = None
            return parameter["Default"].value
        return None if name == "AWS::NoValue" else self.name_of(name, depth)

    def condition(self, name: str, depth: int = 0) -> Any:
        if name not in self._conditions:
            given = self.root["Conditions"][name]
            self._conditions[name] = self.evaluate(given.value, depth + 1) if given else _AT_DEPLOY
        return self._conditions[name]

    def name_of(self, logical_id: str, depth: int = 0) -> str | Unresolved:
        """It stands for the resource's ARN and URL too. That of an alias or a version is its function's."""
        if not (resource := self.resources[logical_id]):
            return _AT_DEPLOY
        key = "QueueName" if resource["Type"].text == _QUEUE else "FunctionName"
        name = self.evaluate(resource["Properties"][key].value, depth + 1)
        return as_name(name if isinstance(name, str) and name else logical_id)

    def properties(self, given: Node, keys: tuple[str, ...], beneath: Node | None = None) -> Node:
        """Only those that are read: others hold the function's environment."""
        values = (beneath.table if beneath else {}) | given.table
        return given.holding({key: self.evaluate(values.get(key)) for key in keys})

    def target(self, given: Node) -> str:
        """An ARN or a name. For one from outside the template, the last words of what gives it."""
        if isinstance(value := self.evaluate(given.value), str) and value:
            return value
        words = re.findall(r"arn:[^'\"]*|[\w.-]+", _VARIABLE.sub(lambda m: m[1].replace(":", ""), str(given.value)))
        return str(words[-1]) if words else ""

    def is_queue(self, given: Node) -> bool:
        """Only streams have a starting position, and only brokers a list of queues."""
        arn = self.target(given["EventSourceArn"])
        is_other = any(given[key] for key in ("StartingPosition", "Queues", "Topics"))
        return bool(arn) and not is_other and (":sqs:" in arn or not arn.startswith("arn:"))


def add_template(stack: Stack, document: Node, found: Findings) -> None:
    if body := document["TemplateBody"]:  # Of `aws cloudformation get-template`.
        document = (
            next(iter(parse_documents(body.text, body.file)), body) if isinstance(body.value, str) else body.named("")
        )
    template = _Template(document)
    for logical_id, resource in template.resources.entries:
        if logical_id.startswith("Fn::"):
            found.lacks(f"What {resource} makes: it is not expanded.", "Give the processed template.")
            continue
        kind, given = resource["Type"].text, resource["Properties"].named(logical_id)
        if kind not in (_QUEUE, _MAPPING, *_FUNCTIONS):
            continue
        exists = template.condition(resource["Condition"].text) if resource["Condition"] else True
        if isinstance(exists, Unresolved):
            found.lacks(f"Whether {given} exists: {exists.why}. It is taken to.", "Give the parameter a Default.")
        elif not exists:
            continue
        name, events = str(template.name_of(logical_id)), []
        if kind == _QUEUE:
            stack.queues[name] = template.properties(given, _QUEUE_KEYS)
        elif kind in _FUNCTIONS:
            beneath = document["Globals"]["Function"] if kind == _SAM_FUNCTION else None
            stack.functions[name] = template.properties(given, _FUNCTION_KEYS, beneath)
            events = [each["Properties"] for _, each in given["Events"].entries if each["Type"].text == "SQS"]
        elif template.is_queue(given):
            name, events = function_name(template.target(given["FunctionName"])), [given]
        for event in events:
            queue = queue_name(template.target(event["Queue"] or event["EventSourceArn"]))
            if not (queue and name):
                raise event.error("must name a queue and a function")
            stack.mappings[queue, name] = template.properties(event, _MAPPING_KEYS)
    if template.defaulted:
        what = f"The deployed values of the parameters {listed(template.defaulted)} of {document.file}."
        found.lacks(f"{what} Their defaults stand in.", "Give the AWS command line's replies in its place.")
