"""The layout of all the kernel's state."""

from engine.kernel.state.admission import JobMeters, Limit, Meter
from engine.kernel.state.broker import (
    Budget,
    Delivery,
    DeliveryCounts,
    Job,
    JobTimes,
    JobType,
    PriorityBucket,
    Queue,
    QueueCounts,
    Route,
    Rules,
    Subqueue,
)
from engine.kernel.state.faults import Breaker, Dependency, Incident, NamedJob
from engine.kernel.state.fields import Float32, Int16, Int32, Table, row
from engine.kernel.state.run import JobRecord, LogEntry, Match, Repetition, RingLink, Run, Sweeping, Usage
from engine.kernel.state.stats import (
    BacklogSampling,
    Output,
    Recovery,
    Stats,
    Summary,
    TimeSampling,
    TimeSpent,
    TimeWindow,
    Totals,
    Traffic,
    WindowedFigure,
    WindowReading,
)
from engine.kernel.state.workers import (
    Autoscaler,
    Consumer,
    DesiredSize,
    Dispatch,
    Poller,
    Pool,
    PrefetchBuffer,
    Request,
    Worker,
)
from engine.kernel.state.workflows import Join, Lineage, Stage
from engine.kernel.state.workload import (
    Arrival,
    Distribution,
    Source,
    Stretch,
    TracedAttempt,
    TracedDetails,
    TracedFailures,
    TracedJob,
    TracedStretch,
    Workload,
)


@row
class CellState:
    """What a cell sets up. Each run starts from a fresh copy."""

    features: int = 0
    run: Run
    usage: Usage
    stats: Stats
    dispatch: Dispatch
    sweeping: Sweeping
    breaker: Breaker
    recovery: Recovery
    sampling: BacklogSampling
    time_sampling: TimeSampling

    types: Table[JobType]
    stages: Table[Stage]
    routes: Table[Route]
    rules: Table[Rules]
    budgets: Table[Budget]
    limits: Table[Limit]
    drawn_keys: Table[int]
    queues: Table[Queue]
    queue_counts: Table[QueueCounts]
    subqueues: Table[Subqueue]
    subqueue_ring: Table[RingLink]
    buckets: Table[PriorityBucket]
    round_tails: Table[Int32]  # The job last added to each recent round.
    delays: Table[int]
    recent_durations: Table[int]

    pools: Table[Pool]
    served_queues: Table[Int16]
    queue_ranks: Table[Int16]
    consumers: Table[Consumer]
    consumer_offsets: Table[Int16]  # For each fetch mode, which of a pool's consumers has it.
    requests: Table[Request]
    request_ring: Table[RingLink]
    request_lines: Table[Int32]  # The first request of each.
    request_counts: Table[Int32]  # In the same places as `prefetch_counts`.
    pollers: Table[Poller]
    poller_ring: Table[RingLink]
    poll_levels: Table[Int32]  # For each shortened interval, the poller that has slept longest.
    branches: Table[Int32]  # Of the trees of sleeping pollers.
    workers: Table[Worker]
    members: Table[Int32]
    group_members: Table[Int32]
    prefetch_counts: Table[int]
    buffer_index: Table[Int32]  # A hash table, from a worker and a subqueue to a prefetch buffer.
    scalers: Table[Autoscaler]
    desired_sizes: Table[DesiredSize]

    dependencies: Table[Dependency]
    call_results: Table[bool]
    incidents: Table[Incident]
    incident_ring: Table[RingLink]
    calm_samples: Table[int]
    named_jobs: Table[NamedJob]

    bits: Table[int]  # Every set of small integers.
    edges: Table[int]  # The times at which the series are read.
    traffic: Table[Traffic]
    summaries: Table[Summary]
    attempt_counts: Table[int]  # Each retry moves its job up by one. The jobs are added to row 1 at the end.
    losses: Table[int]  # For each Loss.
    time_spent: Table[TimeSpent]  # For each job type and Spent.
    typed_figures: Table[int]  # The places in `s.figures` of those that are kept for each run.
    windowed: Table[WindowedFigure]
    time_windows: Table[TimeWindow]
    window_readings: Table[WindowReading]


@row
class State(CellState):
    # The workload, which cells share.
    workload: Workload
    sources: Table[Source]
    source_tree: Table[Match]
    source_tags: Table[int]  # Each source's own index, since ties go by that.
    upcoming: Table[int]  # The times of each source's next few bursts.
    draws: Table[float]  # Scratch space for drawing many at once.
    stretches: Table[Stretch]
    profile_sums: Table[float]
    trace: Table[TracedJob]
    trace_order: Table[Int32]  # The rows that arrive by the clock, and not from a workflow.
    traced_details: Table[TracedDetails]
    traced_attempts: Table[TracedAttempt]
    traced_failures: Table[TracedFailures]
    traced_stages: Table[Int32]  # Where in `s.traced_children` each stage of each traced job begins.
    traced_children: Table[Int32]
    traced_stretches: Table[TracedStretch]
    distributions: Table[Distribution]  # `Drawn` lists those of each job type.
    empirical: Table[int]
    arrivals: Table[Arrival]  # After the last comes one at NEVER.
    child_arrival: Arrival
    repetition: Repetition

    # These grow with the jobs in flight. A row for each job:
    jobs: Table[Job]
    free_jobs: Table[Int32]
    job_times: Table[JobTimes]
    previous_jobs: Table[Int32]  # Its parent or elder sibling in its priority bucket.
    delivery_counts: Table[DeliveryCounts]
    last_waits: Table[int]
    countdowns: Table[int]  # When it is due, if a worker is to hold it until then.
    age_ring: Table[RingLink]
    fresh_ring: Table[RingLink]
    lifo_ring: Table[RingLink]
    job_routes: Table[Int16]
    lineages: Table[Lineage]
    job_meters: Table[JobMeters]
    history_ring: Table[RingLink]
    sequence_ring: Table[RingLink]
    # For each delivery:
    deliveries: Table[Delivery]
    free_deliveries: Table[Int32]
    batch_ring: Table[RingLink]  # Its place in its batch, or in its prefetch buffer.
    late_beats: Table[int]  # When a heartbeat for its row was last heard late.
    worker_ring: Table[RingLink]
    waiter_ring: Table[RingLink]  # Its place among those that wait for a connection.
    # For each prefetch buffer:
    buffers: Table[PrefetchBuffer]
    free_buffers: Table[Int32]
    buffer_ring: Table[RingLink]  # Its place among its worker's active buffers, or among the blocked.
    # For each workflow's stage that is under way:
    joins: Table[Join]
    free_joins: Table[Int32]
    # For each limit and whatever it is counting now:
    meters: Table[Meter]
    free_meters: Table[Int32]
    meter_index: Table[Int32]  # A hash table, from a limit and a member of its scope to a meter.
    # For each event:
    event_tree: Table[Match]
    event_tags: Table[int]  # In a free entry, the next free one.

    # Latencies and waits, each with its row of `s.summaries`.
    samples: Table[int]
    sample_summaries: Table[Int32]
    values: Table[int]  # The samples, grouped by summary.
    histograms: Table[Int32]
    window_bins: Table[Int32]

    # What a run gives.
    log: Table[LogEntry]
    records: Table[JobRecord]
    figures: Table[float]  # A row of metrics for all the jobs, then one for each job type.
    # The arrays of a partial result.
    output: Output
    run_figures: Table[float]
    run_backlogs: Table[Float32]
    run_digests: Table[int]
    run_horizons: Table[int]
    type_sums: Table[float]
    attempt_sums: Table[int]
    loss_sums: Table[int]
    time_sums: Table[float]
    latency_sums: Table[int]
    series_sums: Table[Totals]
