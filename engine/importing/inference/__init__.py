"""What a trace's jobs show of their system: its incidents, workflows, faults, workers and retry settings."""
