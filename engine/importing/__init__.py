"""From what a running system emits to one experiment whose policy `today` is its present set-up.

Each source is read into `facts.Findings`. `assembling` merges those into an experiment, and `backtest` sets that
beside what was recorded.
"""
