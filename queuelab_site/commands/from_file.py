"""`run` and `examples`: experiment files, the user's own or built in."""

import sys
from argparse import Namespace

import engine
from engine import gallery
from engine.spec.errors import spec_error, unknown
from queuelab_site.commands.execution import execute


def run(options: Namespace) -> int:
    plan = engine.plan(gallery.file_or_example(options.file))
    if plan.experiment.margin:
        print("Warning: margin: only `queuelab tune` keeps a margin, so this run does not", file=sys.stderr)
    return execute(plan, options)


def examples(options: Namespace) -> int:
    if options.name is None:
        width = max(map(len, gallery.names()))
        for name in gallery.names():
            print(f"{name:{width}}  {gallery.example(name).name}")
    elif options.name in gallery.names():
        print(gallery.source(options.name), end="")
    else:
        raise spec_error((), unknown("example", options.name, gallery.names()))
    return 0
