"""What is measured."""

from engine.kernel.codes import NEVER, NONE
from engine.kernel.state.fields import Int32, row, unset


@row
class Totals:
    """Since time 0. An area is a count multiplied by the microseconds for which it stood."""

    backlog_area: float = 0
    ready_area: float = 0
    busy_area: float = 0
    worker_area: float = 0
    slot_area: float = 0
    price_area: float = 0
    retries: float = 0
    done: float = 0
    lost: float = 0


@row
class Stats:
    totals: Totals  # The areas are kept up to date; `observation.take_totals` does the rest.
    at_last_edge: Totals
    at_window_start: Totals
    at_window_end: Totals
    warm: bool = False  # The warm-up is over.
    window_end_us: int = NONE  # The first moment after the last arrival when nothing is ready or running.
    standstill_us: int = NONE  # When the work last stood still, with jobs left.
    next_reading_us: int = 0
    edge: int = 0  # The next of `s.edges`.

    workers: int = 0  # Provisioned.
    slots: int = 0
    price: float = 0  # Of them all, for an hour.
    provisioned_us: int = 0  # When these last changed.
    bills_use: bool = False  # Some pool costs only while its slots are busy.
    has_prices: bool = False
    workers_max: int = 0
    scalings: int = 0
    backlog_max: int = 0
    warmup_backlog_max: int = 0
    crashes: int = 0
    batches: int = 0
    batched: int = 0
    empty_polls: float = 0

    sample_count: int = 0
    sample_room: int = 0  # With so many, `s.samples` are moved to the histograms.
    has_histograms: bool = False
    watched: int = 0  # A bit for each Watched that `s.windowed` has.
    window_readings: int = 0


@row
class Recovery:
    first_incident_us: int = 0
    disturbed_until_us: int = 0  # When the last incident is over.
    aftershock_us: int = NONE  # When a job that an incident brought, or made fail, last became ready.
    calm_waiting: int = 0  # The top of the usual range of waiting jobs.
    # `s.calm_samples` has what waited at a few times between the warm-up and the first incident.
    sample: int = NONE
    next_sample_us: int = 0
    calm_peak: int = 0
    last_waiting: int = 0
    took_us: int = NONE


@row
class BacklogSampling:
    end_us: int = 0  # When the last sample is taken.
    taken: int = 0
    part_start_us: int = 0
    min_ready: int = 0  # In this part.
    busy_area: float = 0  # As this part began.
    brief_us: int = 0  # Arrivals that are over by then may be one burst.
    end_group: int = 0  # In `s.traffic`.
    first_parent: int = NONE  # Of the job types that enqueue others. Each is listed before those that it enqueues.


@row
class Shortfall:
    """By how much the jobs that ended fell short of the steady traffic, over the parts since jobs last ran out."""

    parts: int = 0
    total: float = 0
    last: float = 0
    recent: float = 0  # A mean of the parts', in which each counts two thirds as much as the next.
    jitter: float = 0  # The sum of the squared changes from part to part.
    # For fitting a line to the total: sums of it after each part, of its square, and of it times the parts so far.
    totals: float = 0
    squares: float = 0
    moments: float = 0


@row
class Traffic:
    """Of a job type, counted in jobs. After those come the groups of types that share workers, in slot time."""

    per_us: float = 0  # The jobs of the type that keep arriving, in the long run.
    group: int = NONE
    work_us: float = 0  # About how long a job holds slots,
    duration_us: float = 0  # if it has this duration, the type's mean,
    stretch: float = 0  # and how much longer for each microsecond more.
    next_parent: int = NONE
    shortfall: Shortfall = unset()

    # As of the last sample.
    ended: float = 0  # With the share of each running job that is done.
    pile: float = 0
    was_crowded_out: bool = False
    most_slots: int = 0

    # Of the sample that is being taken.
    steady: float = 0  # What the steady traffic brings in this part,
    served: float = 0  # and what has ended in it.
    progress: float = 0
    held: int = 0  # On workers, waiting for a slot or a connection.
    crowded_out: int = 0
    unborn: float = 0  # Jobs that those in flight are to enqueue,
    spared: float = 0  # and that those which were lost or merged would have.
    slots: int = 0
    surging: int = 0  # Job types of which far more ended than their steady traffic brings.
    is_backed_up: bool = False  # Jobs waited all through the part.
    is_full: bool = False  # A pool has no slot free.


@row
class Summary:
    """Of the latencies, the waits or the workflows' latencies of one job type, or of all."""

    count: int = 0
    low_sum: int = 0  # Summed in two halves of 32 bits, which is exact whatever the order.
    high_sum: int = 0
    largest: int = 0
    next_value: int = 0  # While they are being copied to `s.values`.


@row
class WindowedFigure:
    watched: int = 0
    job_type: int = NONE  # For all.
    percentile: int = 0
    is_share: bool = False
    length_us: int = 0
    min_jobs: int = 1  # A window with fewer is left out.
    first_window: int = 0  # In `s.time_windows`.
    window_count: int = 0  # The last also has whatever arrives after it.


@row
class WindowReading:
    """Of one job, until it is added to its windows."""

    arrived_us: int = 0
    amount: int = 0
    watched: Int32 = 0
    job_type: Int32 = 0


@row
class TimeWindow:
    count: int = 0
    hits: int = 0  # The jobs that count towards the figure, or the times that are above 0.
    lost: int = 0  # For a latency.
    sum_us: float = 0
    largest_us: int = 0
    low_bin: int = 0
    high_bin: int = 0


@row
class TimeSampling:
    step_us: int = 0  # If 0, no samples are taken.
    span_us: int = 0  # From here on, stretches widen.
    end_us: int = 0  # Of this stretch.
    width_us: int = 0
    next_us: int = NEVER
    taken: int = 0
    idle_bits: int = 0  # The consumers whose pools have a free slot.


@row
class TimeSpent:
    """By the jobs of one type, in one place."""

    seconds: float = 0
    sightings: int = 0


@row
class Output:
    """Where a run's results go in the tables of a partial result."""

    cell: int = 0
    run: int = 0
    figure_count: int = 0  # For each run.
    type_count: int = 0  # For each cell.
