"""What the AWS command line prints about queues, functions and their event source mappings."""

from engine.importing.configs.documents import Node, Unresolved
from engine.importing.configs.sqs import Stack, function_name, queue_name
from engine.importing.facts import Findings
from engine.importing.pool_matching import listed

_RESERVED = "ReservedConcurrentExecutions"
_NOT_ASKED = Unresolved("the command did not ask for it")
# `--attribute-names All` always gives these, and RedrivePolicy only where there is one.
_ALWAYS = ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds")


def looks_like(keys: set[str], head: str) -> bool:
    alone = len(keys) == 1 and keys <= {"Attributes", "EventSourceMappings", "Functions", _RESERVED}
    is_function = keys >= {"FunctionArn", "Timeout"} or ("Configuration" in keys and "FunctionArn" in head)
    return alone or is_function or keys >= {"EventSourceArn", "FunctionArn", "UUID"} or head.strip() == "{}"


def add_replies(stack: Stack, replies: list[Node], found: Findings) -> None:
    reservations: list[tuple[Node, str]] = []
    last = {}  # By file: the function that it last described.
    for reply in replies:
        if "Attributes" in reply.table:
            _add_queue(stack, reply["Attributes"])
        for mapping in reply["EventSourceMappings"].rows or [reply]:
            if ":sqs:" in (arn := mapping["EventSourceArn"].text):
                key = queue_name(arn), function_name(mapping["FunctionArn"].text)
                if not all(key):
                    raise mapping.error("must name a queue and a function")
                stack.mappings[key] = mapping.named(f"the mapping of {key[0]}")
        for function in reply["Functions"].rows or [reply["Configuration"] or reply]:
            if name := function_name(function["FunctionName"].text):
                # Only get-function says whether concurrency is reserved.
                earlier = stack.functions[name][_RESERVED].value if name in stack.functions else _NOT_ASKED
                reserved = reply["Concurrency"][_RESERVED].value if reply["Configuration"] else earlier
                stack.functions[name] = Node(
                    {"Timeout": function["Timeout"].value, _RESERVED: reserved}, reply.file, name
                )
                last[reply.file] = name
        if reply.table.keys() <= {_RESERVED}:
            reservations.append((reply, last.get(reply.file, "")))
    for reply, name in reservations:
        _reserve(stack, reply, name, found)
    stack.guesses_mapping |= bool(last)


def _add_queue(stack: Stack, attributes: Node) -> None:
    name = queue_name(attributes["QueueArn"].text)
    if not name:
        raise attributes.error("it does not name its queue; ask with --attribute-names All")
    is_partial = not attributes.table.keys() >= set(_ALWAYS)
    unasked = dict.fromkeys((*_ALWAYS, "RedrivePolicy") if is_partial else (), _NOT_ASKED)
    stack.queues[name] = Node(unasked | attributes.table, attributes.file, name)


def _reserve(stack: Stack, reply: Node, name: str, found: Findings) -> None:
    """get-function-concurrency does not name its function."""
    consumers = list(dict.fromkeys(function for _, function in stack.mappings)) or list(stack.functions)
    named = sorted((each for each in {*consumers, *stack.functions} if each in reply.file), key=len)
    if name := name or (named[-1] if named else consumers[0] if len(consumers) == 1 else ""):
        known = stack.functions.get(name) or Node({"Timeout": Unresolved("the function is in none of the files")}, "")
        file = known.file if known.file in ("", reply.file) else f"{known.file} and {reply.file}"
        stack.functions[name] = Node(known.table | {_RESERVED: reply[_RESERVED].value}, file or reply.file, name)
    elif reply:
        what = f"Which function {reply.file} is about: {listed(consumers) or 'none is given'}. It is left out."
        found.lacks(what, "Put the function's name in the file's name, or give `aws lambda get-function`.")
