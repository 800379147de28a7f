"""The `queuelab` command. Those that only simulate are handled here, without Django; the rest are Django's."""

import argparse
import atexit
import gc
import io
import os
import sys
from importlib import import_module

from queuelab_site.commands import arguments

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
RARE_COLLECTIONS = 500_000  # New objects between two.
SITE_COMMANDS = {
    "serve": "start the site, with its worker and scheduler",
    "link": "print a new single-use sign-in link",
    "token": "print a new API token",
    "worker": "run a worker for the site",
    "beat": "run the site's scheduler (Celery beat)",
}


def _parser() -> tuple[argparse.ArgumentParser, set[str]]:
    parser = argparse.ArgumentParser(
        prog="queuelab",
        description="Simulate your job queue to find what breaks it and which settings work best. To start, `record` "
        "your system, `import` the recording, and `audit` the model.",
        epilog="Django's own commands, such as migrate and createsuperuser, work too.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    arguments.add_commands(commands)
    own = set(commands.choices)
    for name, summary in SITE_COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser, own


def _run_django(argv: list[str]) -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line, get_commands

    from experiments.common.storage import storage_trouble

    try:
        django.setup()
        if argv[0] not in (*get_commands(), "help", "version"):
            return _fail(f'unknown command "{argv[0]}"; see queuelab --help', EXIT_BAD_INPUT)
        execute_from_command_line(["queuelab", *argv])
    except ImproperlyConfigured as error:
        return _fail(str(error), EXIT_BAD_INPUT)
    except Exception as error:
        if trouble := storage_trouble(error):
            return _fail(f"cannot keep data: {trouble}", EXIT_FAILED)
        raise
    return 0


def _fail(message: str, code: int) -> int:
    for line in message.splitlines():
        print(f"queuelab: {line}", file=sys.stderr)
    return code


def _run_own(options: argparse.Namespace) -> int:
    # Most of a small command's time goes on imports. They make no garbage, and it has no use for pydantic's plugins.
    gc.set_threshold(RARE_COLLECTIONS)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from engine import SpecError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    module, _, function = options.handler.partition(":")
    try:
        code: int = getattr(import_module(f"queuelab_site.commands.{module}"), function)(options)
        sys.stdout.flush()
    except SpecError as error:
        return _fail(str(error), EXIT_BAD_INPUT)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), EXIT_FAILED)
    except MemoryError:
        return _fail("out of memory; try fewer jobs, or --threads 1", EXIT_FAILED)
    return code


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser, own = _parser()
    try:
        if argv and argv[0] not in own and not argv[0].startswith("-"):
            return _run_django(argv)
        return _run_own(parser.parse_args(argv))
    except KeyboardInterrupt:
        return _fail("interrupted", EXIT_INTERRUPTED)
