"""The flags of `record`."""

from typing import Any

URL_VARIABLE = "QUEUELAB_RECORD_URL"
# By flag: its `Recorder` in queuelab_site.recording, and what its address is.
RECORDERS = {
    "celery": ("celery.recorder:CeleryRecorder", "Celery's broker: redis://... or amqp://..."),
    "sidekiq": ("sidekiq:SidekiqRecorder", "Sidekiq's Redis"),
    "bullmq": ("bullmq:BullMQRecorder", "BullMQ's Redis"),
    "rq": ("rq:RQRecorder", "RQ's Redis"),
    "prometheus": ("prometheus:PrometheusRecorder", "a Prometheus server that has the queue's metrics"),
}


def add_record(commands: Any) -> None:
    parser = commands.add_parser(
        "record",
        help="save the jobs and settings of a running system, for `import`",
        description="Save the jobs and settings of a running system, for `queuelab import`. It consumes no jobs, and "
        "stores no arguments, results or credentials. To keep a password off the command line, leave the URL out "
        f"and put it in {URL_VARIABLE}.",
    )
    parser.set_defaults(handler="recording:run")
    systems = parser.add_mutually_exclusive_group(required=True)
    for name, (_, address) in RECORDERS.items():
        systems.add_argument(f"--{name}", metavar="URL", nargs="?", const="", help=address)
    add = parser.add_argument
    add("--for", dest="duration", metavar="TIME", help='how long to record, such as "30m" (default: until Ctrl-C)')
    add("--out", metavar="PATH", required=True, help="the file to write, which must not exist")
    add("--upload", metavar="URL", help="then send it to this QueueLab site, with the API token in QUEUELAB_TOKEN")
    add("--prefix", metavar="TEXT", help="the prefix of the application's Redis keys, if it has one")
    add("--select", metavar="LABELS", help="""Prometheus: only the series that match, such as 'namespace="prod"'""")
    add("--enable-events", action="store_true", help="Celery: turn task events on while recording, where they are off")
