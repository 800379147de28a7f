"""The flags of `import` that say how to read a trace: one for each key of `TraceMapping`."""

COLUMN_FLAGS = (
    ("--arrival", "COLUMN", "when each job was enqueued"),
    ("--start", "COLUMN", "when it started"),
    ("--end", "COLUMN", "when it ended"),
    ("--duration", "COLUMN", "how long it ran"),
    ("--status", "COLUMN", "how it ended"),
    ("--type", "COLUMN", "its kind"),
    ("--attempts", "COLUMN", "how often it was tried"),
    ("--time-unit", "UNIT", "of times that are numbers, and of durations that name no unit"),
    ("--duration-unit", "UNIT", "of durations, where it differs"),
    ("--date-order", "dmy|mdy", "whether 01/02/2025 has the day or the month first"),
    ("--decimal", "point|comma", "whether a half is written 0.5 or 0,5"),
    ("--failed", "LIST", "the statuses that mean failure, separated by commas"),
)
