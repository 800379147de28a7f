"""Data structures that know nothing of queues or workers."""
