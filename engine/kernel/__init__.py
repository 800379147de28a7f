"""The simulator's inner loops: plain Python over tables of rows, which `engine.native` turns into machine code.

No module here imports Numba, allocates or does I/O. Each function takes the state `s`, which `state/` lays out. Times
are whole microseconds. A reference to another row is its index, or NONE. Start reading at `loop.py`.
"""
