"""Commands that measure QueueLab. Run them from the root of a checkout, with `python -m`."""
