"""Recording BullMQ from each queue's stream of events."""

from queuelab_site.recording.bullmq.recorder import BullMQRecorder

__all__ = ["BullMQRecorder"]
