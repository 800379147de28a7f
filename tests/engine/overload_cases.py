"""Set-ups that can and cannot keep up with their steady traffic. The labels follow from their rates and capacities.

`python -m tests.engine.overload_cases 1 3 10` counts the wrong flags at those replications, over several seeds.
"""

import random
import sys

from tests.engine.simulating import result

EXPONENTIAL = {"dist": "exponential", "mean": 1}
HEAVY = {"dist": "lognormal", "p50": 0.325, "p99": 10.65}  # Its mean is 1.
FOREVER = {"max_attempts": "unlimited", "curve": "fixed", "base": 30}
BACKING_OFF = {"max_attempts": "unlimited", "base": 2, "cap": 120, "jitter": "full"}
DAY = {"period": "1d", "factors": [0.2, 0.4, 1.6, 1.8]}
# Each name has a scenario, a policy and whether it is overloaded.
CASES = {}


def add(name, is_overloaded, scenario, policy=None):
    CASES[name] = scenario, policy or {}, is_overloaded


def steady(load, *incidents, workers=4, seconds=3600, **keys):
    job_type = {"rate": load * workers, "duration": EXPONENTIAL} | keys
    return {"duration": seconds, "job_types": [job_type], "pools": [{"workers": workers}], "incidents": incidents}


def calling(rate, dependency, *incidents, **keys):
    scenario = steady(rate / 200, *incidents, workers=200, dependency="api", **keys)
    return scenario | {"dependencies": [{"name": "api"} | dependency]}


def daily(load, hours, profile=DAY):
    return steady(load / 20, seconds=3600 * hours, profile=profile, duration=EXPONENTIAL | {"mean": 20})


def hourly(minutes, hours, **keys):
    return {"duration": f"{hours}h", "job_types": [{"cron": "0 * * * *", "duration": 60 * minutes} | keys]}


def inject(at, count=5000, **keys):
    return {"kind": "inject", "at": at, "count": count} | keys


def lasting(kind, at, duration, **keys):
    return {"kind": kind, "at": at, "duration": duration} | keys


def with_import(load, at, queue="default", **keys):
    scenario = steady(load, inject(at, 400, type="import"))
    scenario["job_types"].append({"name": "import", "queue": queue, "duration": 30} | keys)
    return scenario


def traced(*spans):
    """Each span is a start, an end and a rate, of jobs of about a second for four workers."""
    dice, rows = random.Random(1), []
    for start, end, rate in spans:
        times = (dice.uniform(start, end) for _ in range(int((end - start) * rate)))
        rows += [{"at": round(at, 3), "duration": round(dice.expovariate(1), 3)} for at in times]
    return {"trace": sorted(rows, key=lambda row: row["at"]), "pools": [{"workers": 4}]}


def queues(loads, shared=False):
    types = [{"name": f"q{n}", "queue": f"q{n}", "rate": x, "duration": EXPONENTIAL} for n, x in enumerate(loads)]
    pools = [{"workers": 4}] if shared else [{"name": each["name"], "queues": [each["name"]]} for each in types]
    return {"duration": 3600, "job_types": types, "pools": pools}


def workflow(load, *incidents):
    types = [
        {"name": "upload", "queue": "in", "rate": load, "duration": 0.2, "then": [{"type": "thumb", "count": 4}]},
        {"name": "thumb", "queue": "out", "duration": EXPONENTIAL},
    ]
    pools = [{"name": "in", "queues": ["in"]}, {"name": "out", "queues": ["out"], "workers": 4}]
    return {"duration": 3600, "job_types": types, "pools": pools, "incidents": incidents}


for load in (0.5, 0.95, 0.99, 1.05, 1.2, 3):
    add(f"steady {load}", load > 1, steady(load))
for load in (0.95, 0.99, 1.5):
    add(f"short run {load}", load > 1, steady(load, workers=1, seconds=500))
    add(f"heavy tail {load}", load > 1, steady(load, duration=HEAVY))
    add(f"random bursts {load}", load > 1, steady(load, burst=50))
for load in (0.99, 1, 1.02):
    add(f"clockwork {load}", load > 1, steady(load, duration=1, arrivals="constant"))
add("30 queues 0.97", False, queues([0.97] * 30) | {"duration": 1000})
add("200 queues 0.98", False, queues([0.98] * 200) | {"duration": 300})
add("1 of 12 queues 1.3", True, queues([0.8] * 11 + [1.3]))
add("precedence 0.97", False, queues([3.6, 0.28], shared=True))
add("precedence 1.1", True, queues([3.6, 0.8], shared=True))

for load in (0.8, 1.25):
    over, fail = load > 1, {"rate": 4, "burst": 4, "throttled": "fail"}
    roomy = steady(load / 50, workers=200)
    add(f"limit waits {load}", over, roomy, {"limits": {"rate": 4}})
    add(f"limit fails {load}", over, roomy, {"limits": fail, "retry": FOREVER})
    add(f"limit fails, backoff {load}", over, roomy, {"limits": fail, "retry": BACKING_OFF})
    add(f"limit fails, sidekiq {load}", over, roomy, {"preset": "sidekiq", "limits": fail})
    add(f"limit fails, 3 attempts {load}", False, roomy, {"limits": fail, "retry": FOREVER | {"max_attempts": 3}})
    between = roomy | {"incidents": [inject(0, 1), inject(3599, 1)]}
    add(f"limit fails, incidents {load}", over, between, {"limits": fail, "retry": FOREVER})
    erring = steady(load / 100, workers=200, fail_rate=0.5)
    add(f"limit fails, errors {load}", over, erring, {"limits": fail, "retry": FOREVER})
    add(f"api {load}", over, calling(4 * load, {"rate": 4}), {"retry": FOREVER})
    add(f"api, errors {load}", over, calling(2 * load, {"rate": 4}, fail_rate=0.5), {"retry": FOREVER})
    add(f"api slots, errors {load}", over, calling(4 * load, {"capacity": 8}, fail_rate=0.5), {"retry": BACKING_OFF})
    held = {"retry": FOREVER | {"waits_in": "worker"}}
    add(f"api, errors, countdowns {load}", over, calling(2 * load, {"rate": 4}, fail_rate=0.5), held)
    add(f"api, late import {load}", over, calling(4 * load, {"rate": 4}, inject(3000)), {"retry": FOREVER})
    add(f"connections {load}", over, calling(4 * load, {"capacity": 4, "overload": "wait"}))
    add(f"errors fill the slots {load}", over, steady(load / 2, fail_rate=0.5), {"retry": FOREVER})
    add(f"prefetch {load}", over, steady(load), {"delivery": {"prefetch": 10_000}})
    add(f"polling {load}", over, steady(load), {"delivery": {"poll": 0.2}})
    add(f"sjf {load}", over, steady(load), {"order": "sjf"})
    add(f"lifo {load}", over, steady(load), {"order": "lifo"})
    by_key = {"limits": {"concurrency": 1, "per": "key"}}
    add(f"hot key {load}", over, steady(load * 1.549 / 20, workers=20, keys={"count": 10, "skew": 2}), by_key)
    quota = {"limits": {"rate": 4, "window": 600}}
    add(f"quota, backlog {load}", over, roomy | {"duration": 7200, "incidents": [inject(0, 20_000)]}, quota)
    hourly_quota = {"limits": {"rate": "100/h", "window": "1h"}}
    add(f"hourly quota {load}", over, steady(load / 144, seconds=86_400), hourly_quota)
    add(f"workflow {load}", over, workflow(load))
    add(f"workflow, import {load}", over, workflow(load, inject(2000, type="upload")))
    one_pool = {"pools": [{"workers": 4, "speed": 1.05}]}
    add(f"workflow in one pool {load}", over, workflow(load) | one_pool)
    add(f"workflow in one pool, import {load}", over, workflow(load, inject(2000, type="upload")) | one_pool)
    lossy = workflow(2 * load, inject(1000, type="upload"))
    lossy["job_types"][0] |= {"fail_rate": 0.5}
    add(f"lossy workflow, import {load}", over, lossy, {"retry": {"max_attempts": 1}})
    scaled = {"pools": [{"workers": 1}], "autoscale": {"min": 1, "max": 4, "interval": 300, "step_up": 1}}
    add(f"autoscaled {load}", over, steady(load), scaled)

    for hours in (24, 42, 48, 60, 168):
        add(f"daily, {hours} h {load}", over, daily(load, hours))
    add(f"daily, peak first {load}", over, daily(load, 10, DAY | {"factors": DAY["factors"][::-1]}))
    add(
        f"nightly batch {load}",
        over,
        {"duration": "5d", "job_types": [{"cron": "0 2 * * *", "burst": 864, "duration": 100 * load}]},
    )

    for at in (0, 1800, 3300, 3599):
        add(f"inject at {at} {load}", over, steady(load, inject(at)))
    add(f"inject of long jobs {load}", over, steady(load, inject(1500, 100, duration=300)))
    add(f"inject of short jobs {load}", over, steady(load, inject(1500, 20_000, duration=0.05)))
    add(f"import {load}", over, with_import(load, 1500))
    add(f"import goes first {load}", over, with_import(load, 1500, priority=-1), {"order": "priority"})
    add(f"import in its own queue {load}", over, with_import(load, 1500, "bulk"))
    limited = with_import(load, 1500, duration=0.01) | {
        "pools": [{"workers": 99}],
        "incidents": [inject(1500, type="import")],
    }
    add(f"import shares a limit {load}", over, limited, {"limits": {"rate": 4}})
    add(f"surge {load}", over, steady(load, lasting("surge", 1000, 600, factor=3)))
    add(f"surge to the end {load}", over, steady(load, lasting("surge", 2000, 1600, factor=3)))
    add(f"surge past the end {load}", over, steady(load, lasting("surge", 3000, 1200, factor=3)))
    add(f"stall at the end {load}", over, steady(load, lasting("stall", 2600, 1000)))
    add(f"slow at the end {load}", over, steady(load, lasting("slowdown", 2400, 1200, factor=3)))
    add(
        f"outage at the end {load}",
        over,
        calling(4 * load, {"rate": 4}, lasting("outage", 2600, 1000)),
        {"retry": FOREVER},
    )
    add(f"deploys {load}", over, steady(load, *({"kind": "deploy", "at": at} for at in range(100, 3600, 200))))
    add(f"trace {load}", over, traced((0, 1500, 4 * load)))
    add(f"trace, late burst {load}", over, traced((0, 1500, 4 * load), (1200, 1500, 10)))

add("workflow in one pool 5", True, workflow(5) | {"pools": [{"workers": 4}]})
add("poison in long backoff", False, steady(0.5, poison_rate=0.05), {"preset": "sidekiq"})
add("shedding", False, steady(1.5), {"limits": {"max_queue": 500}})
add("time to live", False, steady(1.5), {"limits": {"ttl": 300}})
add("surge for good", True, steady(0.7, lasting("surge", 1800, "30d", factor=2)))
add("slow for good", True, steady(0.7, lasting("slowdown", 1800, "30d", factor=2)))
add("shrunk", True, steady(0.7, {"kind": "resize", "at": 2400, "workers": 2}))
add("grown", False, steady(1.4, {"kind": "resize", "at": 3000, "workers": 8}))
add("no workers", True, steady(1) | {"pools": [{"workers": 0}]})
add("slow restart", False, steady(0.7, {"kind": "crash", "at": 2500}) | {"pools": [{"workers": 4, "restart": 1500}]})
for hours in (6, 24, 168):
    for minutes in (50, 60, 70):
        add(f"hourly {minutes} min, {hours} h", minutes > 60, hourly(minutes, hours))
for minutes in (50, 70):
    varied = {"dist": "uniform", "min": 60 * minutes - 300, "max": 60 * minutes + 300}
    add(f"hourly about {minutes} min", minutes > 60, hourly(0, 24, duration=varied))
    beside = hourly(minutes, 24, name="cron", queue="cron")
    beside["job_types"].append({"name": "web", "queue": "web", "rate": 0.2, "duration": EXPONENTIAL})
    add(
        f"hourly {minutes} min, beside web",
        minutes > 60,
        beside | {"pools": [{"name": n, "queues": [n]} for n in ("cron", "web")]},
    )
add("inject alone", False, {"incidents": [inject(0), inject(600)]})
add("500 jobs at once", False, {"jobs": 500, "job_types": [{"rate": 1000}], "pools": [{"workers": 4}]})
add(
    "5,000 jobs in 10 s",
    False,
    {"jobs": 5000, "job_types": [{"rate": 500, "duration": 0.1}], "pools": [{"workers": 4}]},
)
add("200 long jobs", False, {"jobs": 200, "job_types": [{"rate": 1, "duration": 600}], "pools": [{"workers": 4}]})
add("2,000 jobs, steadily", True, {"jobs": 2000, "job_types": [{"rate": 8}], "pools": [{"workers": 4}]})
add("trace of one burst", False, traced((0, 10, 200)))
add("trace of one late burst", False, traced((900, 1000, 20)))
add("traced burst beside a rate", False, steady(0.6) | traced((3000, 3600, 8)))


def flag(name, replications, seed=1):
    scenario, policy, _ = CASES[name]
    return result(scenario | {"seed": seed}, policy, replications=replications).cells[0].overloaded


if __name__ == "__main__":
    for replications in map(int, sys.argv[1:]):
        seeds, wrong, tried = range(1, 1 + max(5 // replications, 1)), [0, 0], [0, 0]
        for name, (_, _, label) in CASES.items():
            if errors := sum(flag(name, replications, seed) != label for seed in seeds):
                print(f"  {'missed' if label else 'false alarm'}: {name}, {errors} of {len(seeds)}")
            wrong[label] += errors
            tried[label] += len(seeds)
        print(f"{replications}: {wrong[0]} false alarms in {tried[0]}, {wrong[1]} missed in {tried[1]}")
