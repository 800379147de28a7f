"""Applications that have settings of their own, and take an exported change on top of them.

Each has the jobs Charge and Mail, which always fail. An attempt logs its job, the time, and a setting that no
experiment knows. With "send", a program enqueues one of each.
"""
