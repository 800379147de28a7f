import engine
from engine.auditing import audit

FIXED = {"curve": "fixed", "base": 20, "max_attempts": 4}


def system(policy=None, *, faults=None, survive=None, job=None, pool=None, scenario=None, **keys):
    """Two jobs a second of one second each call an API, on four workers."""
    job_type = {"name": "call", "rate": 2, "duration": 1, "dependency": "api"} | (job or {})
    written = {
        "duration": "1h",
        "job_types": [{key: value for key, value in job_type.items() if value is not None}],
        "pools": [{"workers": 4} | (pool or {})],
        "dependencies": [{"name": "api", "fail_after": 0}] if job_type["dependency"] else [],
    } | (scenario or {})
    settings = {"survive": survive or {}} | ({} if faults is None else {"faults": faults})
    data = {"scenario": written, "policies": [{"name": "today"} | (policy or {})], "audit": settings}
    return engine.parse(engine.Experiment, data | keys)


def finding(fault, policy=None, **keys):
    result = audit(
        system(policy, faults=[fault.partition("+")[0].removesuffix("_hang").removesuffix("_error")], **keys), 1
    )
    return next(each for each in result.findings if each.fault == fault)


def brackets(found, size):
    return found.holds_at <= size <= found.breaks_at <= 1.05 * found.holds_at
