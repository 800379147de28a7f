"""Recorded jobs: reading them from a file, replaying them, and fitting a scenario to them.

A file goes `tables` (text by column) → `mapping` (which column is what) → `reading` → `trace.Trace` (arrays).
Only `reading` and what it imports need Polars. `loader`, `formats` and `report` do not even need NumPy.
"""
