"""A package, so that it goes before the `tests` that some of the benchmarks' peers install."""
