"""Recorded jobs: reading them from a file, replaying them, and fitting a scenario to them.

A file goes `content` (blocks of text) → `tables` (batches of columns) → `mapping` (which column is what) → `batches`
(compact rows, by way of `records` or `events`) → `selection` → `assembly` → `trace.Trace`. `reading` leads it through.
Only `reading` and what it imports need Polars. `loader`, `formats` and `report` do not even need NumPy.
"""
