import traceback
from contextlib import contextmanager


@contextmanager
def no_faults():
    """Gives `check(reply, case)`. All the faults are reported at the end, one case for each place."""
    faults = {}

    def check(reply, case, below=500):
        if reply.status_code >= below:
            place = "".join(traceback.format_exception(reply.exc_info[1], limit=-4)) if reply.exc_info else repr(case)
            faults.setdefault(place[:300], f"{reply.status_code} for {case!a:.400}\n{place:.2000}")

    yield check
    assert not faults, "\n\n".join(faults.values())
