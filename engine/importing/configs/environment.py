"""A container's environment. It may hold passwords, so a value leaves it only as a number or as a queue's name."""

import re
from dataclasses import dataclass, field

from engine.importing.configs.documents import Node

UNSET = "\0"  # Stands in a word for a variable whose value no file gives.
_VARIABLE = re.compile(r"\$\((\w+)\)|\$\{(\w+)(?::?[-=]([^${}]*))?\}|\$(\w+)")
_QUEUE_NAME = re.compile(r"[\w.:{}+-]{1,120}")
_LONGEST_WORD = 100_000


@dataclass(frozen=True)
class Environment:
    # None where the value is in a Secret, or in a ConfigMap that was not given.
    values: dict[str, str | None] = field(default_factory=dict, repr=False)
    is_complete: bool = False  # Otherwise a variable that is not listed may still be set.

    def expand(self, word: str) -> str:
        """Kubernetes' $(NAME), and a shell's $NAME and ${NAME:-default}."""
        room = _LONGEST_WORD

        def value(match: re.Match[str]) -> str:
            nonlocal room
            found = self.values.get(match[1] or match[2] or match[4], match[3])
            room -= len(found or "")
            return UNSET if found is None or room < 0 else found or match[3] or ""

        return _VARIABLE.sub(value, word)


def is_queue_name(word: str) -> bool:
    return _QUEUE_NAME.fullmatch(word) is not None


def environment_of(container: Node, config_maps: dict[str, Node]) -> Environment:
    values: dict[str, str | None] = {}
    is_complete = True
    for source in container["envFrom"].rows:
        data = config_maps.get(source["configMapRef"]["name"].text)
        is_complete &= data is not None
        values |= {source["prefix"].text + key: value.text for key, value in data.entries} if data else {}
    found = Environment(values, is_complete)
    for variable in container["env"].rows:
        name, key = variable["name"].text, variable["valueFrom"]["configMapKeyRef"]
        if not variable["valueFrom"]:
            values[name] = found.expand(text) if "$(" in (text := variable["value"].text) else text
        else:
            data = config_maps.get(key["name"].text)
            values[name] = data[key["key"].text].text if data else None
    return found
