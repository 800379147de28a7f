"""Recording Sidekiq, which publishes no events, from the commands that it sends to Redis."""

from queuelab_site.recording.sidekiq.recorder import SidekiqRecorder

__all__ = ["SidekiqRecorder"]
