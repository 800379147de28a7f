"""The applications that are recorded. Their settings are here, in each system's own terms, and in no experiment.

A job is named "TYPE:NUMBER", and one that it enqueues has the same number. Where an exported change lies in the working
directory, the application applies it as docs/export.md says.
"""
