"""The flags of `import` that give a figure by hand: one for each key of `Figures`."""

FIGURE_FLAGS = (
    ("--system", "PRESET", "the queue system, such as celery, sidekiq or sqs"),
    ("--job", "NAME", "the job type that the figures describe (default: all)"),
    ("--rate", "RATE", "mean rate of new jobs, per second or such as 300/min"),
    ("--peak", "RATE", "the highest rate of new jobs"),
    ("--peak-for", "TIME", "how long the peak lasts"),
    ("--period", "TIME", "the time that the figures cover"),
    ("--run-mean", "TIME", "mean run time of an attempt"),
    ("--run-p50", "TIME", "median run time"),
    ("--run-p95", "TIME", "95th percentile of run time"),
    ("--run-p99", "TIME", "99th percentile of run time"),
    ("--fail-rate", "SHARE", "the share of attempts that fail"),
    ("--workers", "N", "worker processes"),
    ("--concurrency", "N", "slots in each worker"),
    ("--max-attempts", "N", "the most attempts that a job gets, the first included"),
    ("--retry-waits", "LIST", "the wait before each retry, such as 10s,1m,10m; the last one repeats"),
    ("--timeout", "TIME", "the longest that a job may run"),
    ("--lease", "TIME", "the visibility timeout"),
    ("--seen", "LIST", "metrics that you observed, to check the model against, such as wait_p95=4s,lost=12"),
    ("--series", "LIST", "what a dashboard's series mean, such as 'Jobs in=arrivals/s;Depth=backlog'"),
)
