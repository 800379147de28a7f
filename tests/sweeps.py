"""Long seeded sweeps, of which the usual suite runs only the beginning."""

import pytest


def sweep(seeds, usual):
    """Parameters for `seeds`. All but the first `usual` are slow."""
    return [*seeds[:usual], *(pytest.param(seed, marks=pytest.mark.sweep) for seed in seeds[usual:])]
