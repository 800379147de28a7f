"""Finds the Celery, Sidekiq or RQ worker in a container's command, through shells and wrappers."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from engine.importing.configs.environment import Environment

_SYSTEM_OF_PROGRAM = {"sidekiq": "sidekiq", "sidekiqswarm": "sidekiq", "rqworker": "rq", "rqworker-pool": "rq"}
_SUBCOMMANDS = {"celery": ("worker",), "rq": ("worker", "worker-pool")}
_SHORT = {
    # Airflow's `celery worker` has -q.
    "celery": {"c": "concurrency", "P": "pool", "Q": "queues", "q": "queues", "X": "exclude-queues"},
    "sidekiq": {"c": "concurrency", "q": "queue", "t": "timeout", "e": "environment", "C": "config"},
    "rq": {"n": "num-workers", "ds": "dequeue-strategy", "c": "config", "w": "worker-class"},
}
# Options that take no value. Any other takes the next word, unless that is an option too.
_SWITCHES = {
    "celery": set[str](),
    "sidekiq": set[str](),
    "rq": {"b", "burst", "v", "verbose", "q", "quiet", "s", "with-scheduler", "d", "sentry-debug"}
    | {"disable-job-desc-logging", "disable-default-exception-handler"},
}
_SEPARATORS = ";&|<>"
_MAX_NESTING, _MAX_WORDS, _LONGEST_SCRIPT = 3, 1000, 20_000


@dataclass
class CommandLine:
    system: str
    program: str = ""  # Such as "worker-pool" or "sidekiqswarm".
    options: dict[str, list[str]] = field(default_factory=dict, repr=False)  # By long name, without dashes.
    arguments: list[str] = field(default_factory=list, repr=False)

    def last(self, name: str) -> str | None:
        return self.options[name][-1] if name in self.options else None


def _commands(words: list[str], nesting: int = 0) -> Iterator[list[str]]:
    """The command, and those in any of its words that is a script, as after `sh -c`."""
    words = words[:_MAX_WORDS]
    yield words
    for word in (word for word in words if nesting < _MAX_NESTING and re.search(r"\S\s+\S", word)):
        lines = re.sub(r"(?m)^[ \t]*#.*", "", word[:_LONGEST_SCRIPT].replace("\\\n", " "))
        lexer = shlex.shlex(
            re.sub(r"\s\d>", " >", lines).replace("\n", " ; "), posix=True, punctuation_chars=_SEPARATORS
        )
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            tokens = list(lexer)
        except ValueError:
            continue
        for is_command, command in groupby(tokens, key=lambda token: bool(token.strip(_SEPARATORS))):
            if is_command and (inner := list(command))[0] not in ("echo", "printf", "pgrep", "grep"):
                yield from _commands(inner, nesting + 1)


def _parsed(system: str, program: str, words: list[str], environment: Environment) -> CommandLine:
    # A shell splits a variable such as $OPTIONS into words.
    expanded = [(word, environment.expand(word)) for word in words]
    words = [part for word, value in expanded for part in (value.split() if word.startswith("$") else [value])]
    line, index = CommandLine(system, program), 0
    while index < len(words):
        word, index = words[index], index + 1
        if not word.startswith("-"):
            line.arguments.append(word)
            continue
        if word.startswith("--") or word[1:] in _SHORT[system]:
            name, _, value = word.lstrip("-").partition("=")
        else:
            name, value = word[1:2], word[2:]
        if not value and name not in _SWITCHES[system] and index < len(words) and not words[index].startswith("-"):
            value, index = words[index], index + 1
        is_quiet = name == "q" and not value  # Celery's own -q.
        line.options.setdefault("quiet" if is_quiet else _SHORT[system].get(name, name), []).append(value.strip())
    return line


def worker_commands(words: list[str], environment: Environment) -> list[CommandLine]:
    return [line for command in _commands(words) if (line := _worker_in(command, environment))]


def run_together(words: list[str]) -> bool:
    """Whether a script starts its commands side by side, and does not choose among them."""
    script = " ".join(words)
    return bool(re.search(r"[^&>]&(?![&>])", script)) and not re.search(r"\b(else|elif|esac)\b|\|\|", script)


def _worker_in(command: list[str], environment: Environment) -> CommandLine | None:
    for index, word in enumerate(command):
        program, rest = word.rpartition("/")[2], command[index + 1 :]
        if index and command[index - 1] in ("cd", "-u", "--user", "--queue", "-q", "-p", "mkdir", "chown"):
            continue
        if program in _SYSTEM_OF_PROGRAM:
            return _parsed(_SYSTEM_OF_PROGRAM[program], program, rest, environment)
        for at in (at for at, each in enumerate(rest[:50]) if each in _SUBCOMMANDS.get(program, ())):
            if not at or rest[at - 1] not in ("-A", "--app"):
                return _parsed(program, rest[at], rest[at + 1 :], environment)
    return None
