"""All that a recording keeps of Celery's settings. The recorder writes these, so no other setting is ever stored."""

from typing import Annotated

from pydantic import BaseModel, Field

from engine.spec.values import Count, PositiveCount

Amount = Annotated[float, Field(ge=0, le=1e15)]
Label = Annotated[str, Field(max_length=500)]


class _Settings(BaseModel, frozen=True, allow_inf_nan=False):
    pass


class Task(_Settings, frozen=True):
    """A task's attributes, under Celery's names and with its defaults."""

    bind: bool = False  # It is given `self`, with which it may call `retry()`.
    queue: Label | None = None  # Its own, or from `task_routes`. A caller may choose another.
    max_retries: Amount | None = 3
    default_retry_delay: Amount = 180
    autoretry_for: tuple[Label, ...] = ()
    dont_autoretry_for: tuple[Label, ...] = ()
    retry_backoff: Amount = 0
    retry_backoff_max: Amount = 600
    retry_jitter: bool = True
    # These three are from `retry_kwargs`.
    retry_max_retries: Amount | None = None
    retry_countdown: Amount | None = None
    retry_queue: Label | None = None
    acks_late: bool = False
    acks_on_timeout: bool = True
    reject_on_worker_lost: bool = False
    rate_limit: Amount = 0  # A second.
    soft_time_limit: Amount = 0
    time_limit: Amount = 0
    expires: Amount = 0
    send_events: bool = True


class App(_Settings, frozen=True):
    """Written once for all the workers that have the same tasks."""

    app: Label  # A digest of the tasks.
    tasks: dict[Label, Task]


class Transport(_Settings, frozen=True):
    """The broker's kind, and its `broker_transport_options`."""

    driver: Label = "redis"
    quorum_queues: bool = False
    visibility_timeout: Amount = 3600
    unacked_restore_interval: Amount = 10
    unacked_restore_throttle: Amount = 10
    queue_order_strategy: Label = "round_robin"


class Worker(_Settings, frozen=True):
    worker: Label
    app: Label
    queues: tuple[Label, ...]
    pool: Label = "prefork"
    concurrency: PositiveCount  # With `--autoscale`, its most.
    autoscale_min: Count | None = None
    prefetch_multiplier: Count = 4
    is_prefetch_measured: bool = True  # If not, it is from the app's settings, which a flag may override.
    disable_prefetch: bool = False
    disable_rate_limits: bool = False
    max_tasks_per_child: Count = 0
    soft_time_limit: Amount = 0
    time_limit: Amount = 0
    transport: Transport = Transport()
    events_off: bool = False  # It ran tasks, and sent no event of them.
    is_name_shared: bool = False  # These settings are then a mix of several workers'.
    ran: tuple[Label, ...] = ()
    retried: tuple[Label, ...] = ()  # Tasks of which it was given a retry.

    @property
    def kind(self) -> tuple[str, int, int]:
        return self.pool, self.concurrency, self.max_tasks_per_child


class Offline(_Settings, frozen=True):
    offline: Label  # The worker's name.
