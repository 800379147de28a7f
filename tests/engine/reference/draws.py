"""Random draws, at the same addresses as the kernel's."""

import hashlib
import math
from itertools import count, repeat
from statistics import NormalDist

from tests.engine.reference.world import Job, us

DURATION, FAILURE, FAULT_DURATION, POISON, CRASH, CRASH_POINT, HANG, JITTER, OUTAGE = range(2, 11)
CHILD, KEY, DELAY, UNITS, BLOCKING, PARTITION, WORKER, SWEEP, PHASE, SCALER = range(12, 22)
STAGE = 24


def split_mix(seed, offset):
    bits = (seed + offset * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def seed_for(seed, purpose, index=0):
    return split_mix(seed, 1 + purpose % 16 + 16 * index + purpose // 16 * 2**44)


def luck(seed, purpose, index=0):
    return (seed_for(seed, purpose, index) >> 11) / 2**53


def salt(*identity):
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "little")


def drawn(dist, seed, purpose):
    if isinstance(dist, int | float):
        return dist
    u = luck(seed, purpose)
    if dist.dist == "uniform":
        return dist.min + u * (dist.max - dist.min)
    if dist.dist == "empirical":
        return dist.values[int(u * len(dist.values))]
    if dist.dist == "exponential":
        return -dist.mean * math.log(1 - u)
    if dist.dist == "pareto":
        mass = 1 - (dist.min / dist.max) ** dist.shape if dist.max else 1
        return dist.min / (1 - u * mass) ** (1 / dist.shape)
    sigma = math.log((dist.p95 or dist.p99) / dist.p50) / NormalDist().inv_cdf(0.95 if dist.p95 else 0.99)
    normal = math.sqrt(-2 * math.log(1 - u)) * math.cos(2 * math.pi * luck(seed, purpose, 1))
    return dist.p50 * math.exp(sigma * normal)


def drawn_us(dist, seed, purpose):
    return us(drawn(dist, seed, purpose))


def run_seed(scenario, replication):
    return split_mix(split_mix(0, scenario.seed + 1), replication)


def incident_salt(scenario, incident, target):
    """An incident is known by its kind, time and target, and by how many such are listed up to it."""
    place = next(place for place, each in enumerate(scenario.incidents) if each is incident)
    listed = [(each.kind, us(each.at), getattr(each, target, None)) for each in scenario.incidents[: place + 1]]
    return salt(*listed[-1], listed.count(listed[-1]))


def _sources(scenario):
    """Each one's salt, and its jobs in order of arrival: their index there, and their trace row or incident."""
    for each in scenario.job_types:
        if each.rate or each.every or each.cron:
            yield salt("type", each.name), enumerate(repeat(None))
    if scenario.trace:
        yield salt("trace"), iter(sorted(enumerate(scenario.trace), key=lambda pair: pair[1].at))
    for each in scenario.incidents:
        if each.kind == "inject":
            yield incident_salt(scenario, each, "type"), enumerate(repeat(each))


def arrivals(scenario, records, seed):
    """The engine's arrivals and durations, and the numbers that it gives to keys that are text."""
    sources, jobs = list(_sources(scenario)), []
    for record in records[records["source"] < len(sources)]:
        at, duration, kind, source, number = record[["arrived_us", "duration_us", "type", "source", "key"]].tolist()
        index, row = next(sources[source][1])
        own_seed = split_mix(seed, sources[source][0]) + index * 0xD1B54A32D192ED03
        key = row and row.key and (int(row.key) if row.key.isdigit() else number)
        jobs.append(Job(scenario.job_types[kind], at, duration, own_seed, key, getattr(row, "failures", 0)))
        jobs[-1].measured = getattr(row, "measured", True)
    return jobs


def key_of(job):
    """For a skew other than 1, by rejection from the curve 1 / x^skew."""
    keys = job.type.keys
    if not keys.skew:
        return int(luck(job.seed, KEY) * keys.count)

    def area(x):
        return x ** (1 - keys.skew) / (1 - keys.skew)

    low, high = area(1.5) - 1, area(keys.count + 0.5)
    for attempt in count():
        drawn_area = low + luck(job.seed, KEY, attempt) * (high - low)
        rank = max(round((drawn_area * (1 - keys.skew)) ** (1 / (1 - keys.skew))), 1)
        if drawn_area >= area(rank + 0.5) - rank**-keys.skew:
            return rank - 1


def child_seed(parent, stage, index):
    return split_mix(seed_for(parent.seed, CHILD, stage), index)


def next_sweep(world, time, interval):
    return time + (-int(luck(world.seed, SWEEP) * interval) - time) % interval


def first_look(world, rules, period, index):
    return us(period) - (int(luck(world.seed, SCALER, index) * us(period)) if rules.phase == "random" else 0)


def partition_of(world, job, count):
    return int(luck(job.seed if job.key is None else split_mix(world.seed, job.key), PARTITION) * count)


def _of_worker(world, worker, purpose):
    return luck(world.seed + salt("pool", worker.pool.spec.name), purpose, worker.pool.places.index(worker))


def first_ticks(world, worker, most):
    return int(_of_worker(world, worker, WORKER) * most) or most


def tick(world, number, per_timeout):
    interval = math.ceil(us(world.policy.platform.wait_timeout) / per_timeout)
    return number * interval + int(luck(world.seed, WORKER, number) * interval)


def last_look_before_the_run(world, worker, poll):
    return -2 - int(_of_worker(world, worker, PHASE) * poll)


def first_rest(world, worker, slot, poll):
    pool = worker.pool
    seed = split_mix(split_mix(world.seed, salt("pool", pool.spec.name)), pool.places.index(worker) * 2**40)
    return int(luck(seed, PHASE, slot) * poll)
