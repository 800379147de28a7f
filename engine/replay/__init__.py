"""Looking inside one run. Nothing is stored: the run is simulated again, and its log is read as it streams past.

Times are microseconds, and every answer is plain data of a bounded size.
"""

from engine.replay.jobs import TABS, JobQuery, job_table
from engine.replay.log import LOG_PAGE, LOG_PART, count_events, log_csv, log_page
from engine.replay.moments import moment
from engine.replay.outline import differences, outline
from engine.replay.run import Data, Replay
from engine.replay.story import story
from engine.replay.windows import latest, window

__all__ = [
    "LOG_PAGE",
    "LOG_PART",
    "TABS",
    "Data",
    "JobQuery",
    "Replay",
    "count_events",
    "differences",
    "job_table",
    "latest",
    "log_csv",
    "log_page",
    "moment",
    "outline",
    "story",
    "window",
]
