"""The flags of `import` that give a figure by hand: one for each key of `Figures`."""

FIGURE_FLAGS = (
    ("--system", "PRESET", "the queue system, such as celery, sidekiq or sqs"),
    ("--job", "NAME", "the job type that the figures below are of"),
    ("--rate", "RATE", "mean new jobs a second, or such as 300/min"),
    ("--peak", "RATE", "that rate at its highest"),
    ("--peak-for", "TIME", "how long the peak lasts"),
    ("--period", "TIME", "the time that the figures cover"),
    ("--run-mean", "TIME", "mean run time of an attempt"),
    ("--run-p50", "TIME", "its median"),
    ("--run-p95", "TIME", "its 95th percentile"),
    ("--run-p99", "TIME", "its 99th percentile"),
    ("--fail-rate", "SHARE", "the share of attempts that fail"),
    ("--workers", "N", "worker processes"),
    ("--concurrency", "N", "slots in each worker"),
    ("--seen", "LIST", "what the backtest should match, such as wait_p95=4s,lost=12"),
    ("--series", "LIST", "what a dashboard's series mean, such as 'Jobs in=arrivals/s;Depth=backlog'"),
)
