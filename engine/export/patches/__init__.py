"""The change from a baseline: only the settings that differ, for each task, queue and pool."""
