"""Real Sidekiq, BullMQ and RQ under `queuelab record`: its accuracy, its speed and what it costs Redis."""
