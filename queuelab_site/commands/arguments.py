"""The flags of each command. It imports nothing heavy, so that --help is instant."""

import argparse
from typing import Any, NamedTuple

from queuelab_site.commands.flags.auditing import add_audit
from queuelab_site.commands.flags.columns import COLUMN_FLAGS
from queuelab_site.commands.flags.figures import FIGURE_FLAGS
from queuelab_site.commands.flags.recording import add_record


class Flag(NamedTuple):
    """A flag that sets one key of the experiment. The spec parses and checks its value."""

    name: str
    key: str
    metavar: str
    default: Any
    help: str

    @property
    def dest(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")


_JOB = "scenario.job_types.0"
FLAGS = (
    Flag("--jobs", "scenario.jobs", "N", 10_000, "jobs in each run"),
    Flag("--workers", "scenario.pools.0.workers", "N", 4, "workers, each running one job at a time"),
    Flag("--seed", "scenario.seed", "N", 1, "the same seed gives the same jobs and failures"),
    Flag("--arr-rate", f"{_JOB}.rate", "RATE", 1.6, "mean arrivals per second, at random times"),
    Flag("--dur-min", f"{_JOB}.duration.min", "TIME", 0.5, "shortest run time; run times are uniform"),
    Flag("--dur-max", f"{_JOB}.duration.max", "TIME", 2.5, "longest run time"),
    Flag(
        "--fail-rate",
        f"{_JOB}.fail_rate",
        "SHARE",
        0.1,
        "chance that an attempt fails; with a fault duration, that a job meets a fault",
    ),
    Flag(
        "--fault-duration",
        f"{_JOB}.fault_duration",
        "TIME",
        None,
        "how long a failing job keeps failing; with 0, attempts fail independently "
        "(default: 10, or 0 if you give --fail-rate)",
    ),
    Flag("--poison-rate", f"{_JOB}.poison_rate", "SHARE", 0, "share of jobs that fail every attempt"),
    Flag("--crash-rate", f"{_JOB}.crash_rate", "SHARE", 0, "chance that an attempt kills its worker"),
    Flag("--timeout", "policies.0.timeout", "TIME", 0, "time limit of an attempt; 0 means none"),
    Flag("--backoff-base", "policies.0.retry.base", "TIME", 1, "wait before the first retry"),
    Flag("--backoff-cap", "policies.0.retry.cap", "TIME", 30, "longest wait before a retry"),
    Flag("--max-attempts", "policies.0.retry.max_attempts", "N", 5, 'attempts including the first, or "unlimited"'),
)
_UNITS = 'A TIME is seconds, or text such as "250ms" or "5m". A SHARE is from 0 to 1, or text such as "12%".'
_BACKOFFS = "fixed, exp, eqj (exp with equal jitter), full (exp with full jitter) or decorr (decorrelated jitter)"


def _positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    formats = group.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print the whole result as JSON")
    formats.add_argument("--csv", action="store_true", help="print a row for each configuration as CSV")
    formats.add_argument("--markdown", action="store_true", help="print the answer and its tables as Markdown")
    group.add_argument("--html", metavar="PATH", help="also write an HTML report that opens offline")
    group.add_argument("--jobs-csv", metavar="PATH", help="also write a row per job of each configuration's first run")
    group.add_argument("--threads", metavar="N", type=_positive, help="threads to run on (default: every core)")


def _add_flag_command(commands: Any, name: str, summary: str, replications: int | None) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=f"{summary}. {_UNITS}")
    parser.set_defaults(handler=f"from_flags:{name}")
    for flag in FLAGS:
        default = "" if flag.default is None else f" (default: {flag.default})"
        parser.add_argument(flag.name, metavar=flag.metavar, help=flag.help + default)
    usual = replications or "as many as the answer needs, up to a budget"
    parser.add_argument(
        "--replications", metavar="N", default=replications, help=f"runs of each configuration (default: {usual})"
    )
    add_output_flags(parser)
    return parser


def _add_import(commands: Any) -> None:
    parser = commands.add_parser(
        "import",
        help="build a model of your system, and check that it matches",
        description="Build a model of your system from files or typed figures, and check it against what was recorded. "
        'Common column names are recognised without a flag. Give "none" as a COLUMN to ignore it. '
        "A UNIT is ns, us, ms, s, min, h or d.",
    )
    parser.set_defaults(handler="importing:run")
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="*",
        help="a recording, a table or log of jobs, exported metrics, sidekiq.yml, or a Kubernetes or AWS description",
    )
    for name, metavar, text in (
        *COLUMN_FLAGS,
        *FIGURE_FLAGS,
        ("--replay", "PATH", "write an experiment file that replays the recorded jobs"),
        ("--fit", "PATH", "write an experiment file with similar jobs, which differ from run to run"),
    ):
        parser.add_argument(name, metavar=metavar, help=text)
    parser.add_argument("--json", action="store_true", help="print the findings and the backtest as JSON")


def _add_watch(commands: Any) -> None:
    parser = commands.add_parser(
        "watch",
        help="follow a server's experiments, or a sandbox, in the terminal",
        description="Follow a server's experiments, or one sandbox, until Ctrl-C. Your local `queuelab serve` "
        "needs no flags. For any other server, give its address and put an API token in QUEUELAB_TOKEN.",
    )
    parser.set_defaults(handler="watching:run")
    parser.add_argument("sandbox", metavar="SANDBOX", nargs="?", help="a sandbox's id, or the address of its page")
    parser.add_argument("--url", metavar="URL", help="the server (default: QUEUELAB_URL, or your local `serve`)")
    parser.add_argument("--once", action="store_true", help="print the current state and exit")


def add_commands(commands: Any) -> None:
    """A command's `handler` is "module:function" in this package; it takes the options and gives the exit code."""
    simulate = _add_flag_command(commands, "simulate", "simulate one policy, described by flags", 1)
    simulate.add_argument(
        "--order", default="fifo", help="fifo, lifo or sjf, which is shortest job first (default: %(default)s)"
    )
    simulate.add_argument("--backoff", default="exp", help=f"{_BACKOFFS} (default: %(default)s)")

    compare = _add_flag_command(commands, "compare", "compare queue orders and backoffs, described by flags", None)
    compare.add_argument(
        "--policies",
        "--order",
        dest="order",
        metavar="LIST",
        default="fifo,lifo,sjf",
        help="queue orders to compare (default: %(default)s)",
    )
    compare.add_argument(
        "--backoffs",
        "--backoff",
        dest="backoff",
        metavar="LIST",
        default="fixed,exp,eqj",
        help=f"backoffs to compare: {_BACKOFFS} (default: %(default)s)",
    )

    run = commands.add_parser("run", help="run an experiment file, or a built-in example")
    run.set_defaults(handler="from_file:run")
    run.add_argument("file", metavar="FILE", help="a TOML or JSON file, or a name that `queuelab examples` lists")
    add_output_flags(run)

    tune = commands.add_parser("tune", help="search for the best settings that meet your requirements")
    tune.set_defaults(handler="tuning:run")
    tune.add_argument("file", metavar="FILE", help="a TOML or JSON file, or a name that `queuelab examples` lists")
    tune.add_argument(
        "--budget",
        metavar="N",
        type=_positive,
        help="the most runs for the search, not counting the final headroom test "
        "(default: up to a fifth of what trying everything would take, for a large search)",
    )
    tune.add_argument(
        "--margin", metavar="SHARE", help="extra load that the best configuration must also handle, such as 30%%"
    )
    add_output_flags(tune)

    add_audit(commands, _positive)
    add_record(commands)
    _add_import(commands)
    _add_watch(commands)

    examples = commands.add_parser("examples", help="list the built-in examples, or print one as a file to edit")
    examples.set_defaults(handler="from_file:examples")
    examples.add_argument("name", metavar="NAME", nargs="?")

    presets = commands.add_parser("presets", help="list the presets of real queue systems, or print one in full")
    presets.set_defaults(handler="systems:list_presets")
    presets.add_argument("name", metavar="NAME", nargs="?")

    export = commands.add_parser("export", help="print a policy's changes as your queue system's own settings")
    export.set_defaults(handler="systems:export")
    export.add_argument("file", metavar="FILE", help="an experiment, a file of policies, or a built-in example")
    export.add_argument("--policy", metavar="NAME", help="the policy or configuration to export, if there are several")
    export.add_argument(
        "--to", metavar="SYSTEM", required=True, help="celery, sidekiq, bullmq, sqs, temporal, keda or hpa"
    )
    extent = export.add_mutually_exclusive_group()
    extent.add_argument("--baseline", metavar="NAME", help='the policy or configuration in use now (default: "today")')
    extent.add_argument("--whole", action="store_true", help="print every setting, not only those that change")
    export.add_argument("--json", action="store_true", help="print the changes and the file as JSON")
    export.add_argument(
        "--nearest", metavar="PATH", help="also write an experiment that compares the policy with what was exported"
    )
