"""Recording Celery through its broker: its events, and its workers' answers to remote control."""
