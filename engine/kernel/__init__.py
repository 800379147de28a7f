"""The simulator's inner loops: plain Python over tables of rows, which `engine.native.cache` turns into machine code.

No module here imports Numba, allocates or does I/O. Each function takes the state `s`, whose attributes are the tables
of `tables.py`.
"""
