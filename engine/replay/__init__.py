"""Looking inside one run. Nothing is stored: the run is simulated again, and its log is read as it streams past.

Times are microseconds, and every answer is plain data of a bounded size.
"""

from engine.kernel.codes import NEVER
from engine.replay.appended import Appended
from engine.replay.checkpoints import Checkpoints
from engine.replay.course import course
from engine.replay.jobs import TABS, JobQuery, job_table
from engine.replay.log import LOG_PAGE, LOG_PART, count_events, log_csv, log_page
from engine.replay.moments import moment
from engine.replay.outline import differences, outline, without_course
from engine.replay.parting import Parting, parting, pile_up
from engine.replay.present import (
    JobFacts,
    dead_jobs,
    first_of_last,
    generated_jobs,
    has_jobs_to_give,
    is_ack_refused,
    is_up,
    job_facts,
    play_receive,
    pool_members,
    running_jobs,
)
from engine.replay.run import Data, Replay
from engine.replay.story import story, story_of_same
from engine.replay.windows import latest, window

__all__ = [
    "LOG_PAGE",
    "LOG_PART",
    "NEVER",
    "TABS",
    "Appended",
    "Checkpoints",
    "Data",
    "JobFacts",
    "JobQuery",
    "Parting",
    "Replay",
    "count_events",
    "course",
    "dead_jobs",
    "differences",
    "first_of_last",
    "generated_jobs",
    "has_jobs_to_give",
    "is_ack_refused",
    "is_up",
    "job_facts",
    "job_table",
    "latest",
    "log_csv",
    "log_page",
    "moment",
    "outline",
    "parting",
    "pile_up",
    "play_receive",
    "pool_members",
    "running_jobs",
    "story",
    "story_of_same",
    "window",
    "without_course",
]
