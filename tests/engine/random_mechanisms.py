"""Each function turns one mechanism on in a random case, by changing its scenario and its policy."""

RATES = [0.25, 0.5, 1, 3]


def _type_names(scenario):
    return [each["name"] for each in scenario["job_types"]]


def _layer(dice, scenario, policy, of_queue=False):
    """The policy itself, or its table for one queue or one job type."""
    job_type = dice.choice(scenario["job_types"])
    table, name = dice.choice([("queues", job_type["queue"]), ("types", job_type["name"])][: 2 - of_queue])
    return policy if dice.random() < 0.6 else policy.setdefault(table, {}).setdefault(name, {})


def _set(rules, table, keys):
    rules[table] = rules.get(table, {}) | keys


def _keyed(dice, scenario, policy, of_queue=False):
    """A layer for a rule by key. Now and then the policy's own rule also meets jobs that have none."""
    keys(dice, scenario, policy)
    rules = _layer(dice, scenario, policy, of_queue)
    if rules is policy and len(scenario["job_types"]) > 1 and not {"queues", "types"} & set(policy):
        scenario["job_types"][-1] |= dice.some(0.3, keys=[None])
    return rules


def _limit(dice):
    rate = {"rate": dice.choice(RATES)} | dice.choice(
        [{}, {"burst": 3}, {"window": 4}, {"window": 4, "window_start": "first_use"}]
    )
    concurrency = {"concurrency": dice.choice([1, 1, 2, 4])}
    return dice.choice([rate, rate, concurrency, rate | concurrency])


def _leased(dice, scenario, policy, **keys):
    lease = {"lease": dice.choice([2, 3, 8])} | dice.some(0.6, heartbeat=[1, 2])
    _set(_layer(dice, scenario, policy), "delivery", lease | keys)


def _dependency(dice, scenario, keys):
    known = {each["name"]: each for each in scenario.setdefault("dependencies", [])}
    name = dice.choice(["d0", "d1"])
    scenario["dependencies"] = [*(known | {name: known.get(name, {"name": name}) | keys}).values()]
    for job_type in dice.sample(scenario["job_types"], dice.randint(1, len(scenario["job_types"]))):
        job_type["dependency"] = name
    return name


def _incidents(dice, scenario, *kinds):
    scenario.setdefault("incidents", []).extend(dice.incident(scenario, kind) for kind in kinds)


def _shutdown(dice, scenario, policy):
    keys = dice.some(0.5, release=["at_exit"], requeue_at=["front"])
    _set(
        _layer(dice, scenario, policy),
        "delivery",
        keys | {"on": {"deploy": dice.choice(["requeue", "error", "crash"])}},
    )
    _set(policy, "delivery", dice.some(0.4, prefetch=[1, 2]))


def _scalers(dice, scenario, policy, rules):
    pools = dice.sample(scenario["pools"], dice.randint(1, len(scenario["pools"])))
    for pool in pools:
        pool["workers"] = min(pool["workers"], 9)
    policy["autoscale"] = [
        {"pool": pool["name"], "max": 8} | dice.some(0.3, startup=[2, 7], grace=[0, 2]) | rules() for pool in pools
    ]


def _scaler_rules(dice):
    signal = dice.choice(
        [
            {"target": 2},
            {"signal": "ready", "target": 1.5},
            {"signal": "age", "target": 2},
            {"signal": "utilization", "target": 0.7},
        ]
    )
    return (
        {"interval": dice.choice([1, 3, 5])}
        | signal
        | dice.some(0.25, tolerance=[0.3], step_up=[1, 2], step_down=[1, 2], stabilize=[6, 11], stabilize_up=[4, 6])
    )


def type_settings(dice, scenario, policy):
    for name in dice.sample(_type_names(scenario), dice.randint(1, len(scenario["job_types"]))):
        own = policy.setdefault("types", {}).setdefault(name, {})
        own |= dice.some(0.5, timeout=[1, 3], retry=[dice.retry()])
        _set(own, "delivery", dice.some(0.3, lease=[2, 5], heartbeat=[1], ack=["early"], max_redeliveries=[1]))
        _set(own, "limits", dice.some(0.2, ttl=[4]))


def retry_queue(dice, scenario, policy):
    queue = dice.choice(["later", scenario["job_types"][0]["queue"]])
    _set(_layer(dice, scenario, policy), "retry", {"queue": queue})
    scenario["job_types"][0]["fail_rate"] = 0.4
    if queue == "later":
        own = dice.some(0.4, timeout=[3], retry=[dice.retry()], limits=[{"concurrency": 1}, {"max_queue": 1}])
        policy.setdefault("queues", {})["later"] = own
        scenario["pools"][-1].get("queues", []).insert(0, "later")


def requeue_at_front(dice, scenario, policy):
    scenario["job_types"][0]["fail_rate"] = 0.4
    _set(_layer(dice, scenario, policy), "retry", dice.some(0.7, requeue_at=["front"]))
    _set(policy, "delivery", {"requeue_at": "front"} | dice.some(0.5, on=[{"error": "requeue"}]))


def countdowns(dice, scenario, policy):
    scenario["job_types"][0] |= {"fail_rate": 0.3} | dice.some(0.5, delay=[3])
    _set(_layer(dice, scenario, policy), "retry", {"waits_in": "worker"} | dice.some(0.3, when_due=["requeue"]))


def fleet_limits(dice, scenario, policy):
    for _ in range(dice.randint(1, 2)):
        _set(_layer(dice, scenario, policy), "limits", _limit(dice))


def worker_limits(dice, scenario, policy):
    _set(_layer(dice, scenario, policy), "limits", _limit(dice) | {"per": "worker"} | dice.some(0.4, by_type=[True]))


def key_limits(dice, scenario, policy):
    _set(_keyed(dice, scenario, policy), "limits", _limit(dice) | {"per": "key"})


def refusals(dice, scenario, policy):
    dice.choice([fleet_limits, fleet_limits, worker_limits, key_limits])(dice, scenario, policy)
    timing = dice.choice([{}, {"fail_after": 0.5}, {"fail_after": 0.7, "retry_for": dice.choice([2, 3.5, "lease"])}])
    rules = _layer(dice, scenario, policy)
    _set(rules, "limits", {"throttled": dice.choice(["fail", "fail", "drop"])} | timing)
    _set(rules, "retry", dice.some(0.4, obey_retry_after=[True]))
    if timing.get("retry_for") == "lease":
        _set(rules, "delivery", {"lease": 5})


def quotas(dice, scenario, policy):
    _dependency(dice, scenario, {"rate": dice.choice([0.5, 2, 4])} | dice.choice([{}, {"burst": 5}, {"window": 4}]))
    amounts = [0.5, 3, {"dist": "uniform", "min": 0, "max": 7}, {"dist": "empirical", "values": [1, 2, 20]}]
    for job_type in scenario["job_types"]:
        job_type |= dice.some(0.5, units=amounts)
    _set(_layer(dice, scenario, policy), "retry", dice.some(0.6, obey_retry_after=[True]))


def connections(dice, scenario, policy):
    keys = {"capacity": dice.choice([1, 2, 3]), "overload": "wait"} | dice.some(0.5, wait=[0, 1, 3], fail_after=[0, 1])
    _dependency(dice, scenario, keys)


def troubled_dependency(dice, scenario, policy):
    name = _dependency(dice, scenario, dice.some(0.4, capacity=[1, 3], fail_after=[0, 1]))
    next(each for each in scenario["dependencies"] if each["name"] == name).setdefault(
        "overload", dice.choice(["fail", "slow"])
    )
    for kind in dice.choices(["outage", "slowdown"], k=2):
        _incidents(dice, scenario, kind)
        if "dependency" in (incident := scenario["incidents"][-1]):
            incident["dependency"] = name


def keys(dice, scenario, policy):
    for job_type in scenario["job_types"]:
        job_type["keys"] = job_type.get("keys") or {"count": dice.choice([1, 3, 8, 1000])} | dice.some(0.4, skew=[1.2])
    for each in [*scenario.get("trace", []), *scenario.get("incidents", [])]:
        if each.get("kind", "inject") in ("inject", "surge"):
            each |= dice.some(0.4, key=[0, 2, "acme"])


def unique(dice, scenario, policy):
    rule = dice.some(0.5, until=["start", "end"], ttl=[2, 6], keep=["last"])
    _keyed(dice, scenario, policy)["unique"] = rule
    scenario["job_types"][0] |= dice.some(0.4, delay=[2])


def in_order(dice, scenario, policy):
    _keyed(dice, scenario, policy, of_queue=True)["in_order"] = True


def fair_keys(dice, scenario, policy):
    _keyed(dice, scenario, policy, of_queue=True)["order"] = "fair_keys"


def partitions(dice, scenario, policy):
    _keyed(dice, scenario, policy, of_queue=True)["partitions"] = dice.some(0.7, count=[1, 3, 8], rebalance=[2])
    _incidents(dice, scenario, *dice.choices(["resize", "crash", "deploy"], k=dice.randint(0, 2)))


def lifo_above(dice, scenario, policy):
    _layer(dice, scenario, policy, of_queue=True).update(order="fifo", lifo_above=dice.choice([0, 2, 6]))


def workflows(dice, scenario, policy):
    types = scenario["job_types"]
    for name in ("step", "last"):
        types.append({"name": name, "queue": dice.choice(types)["queue"], "duration": dice.duration()})
        types[-1] |= dice.some(0.3, fail_rate=[0.3], poison_rate=[0.1], delay=[1])
    for place in {0, dice.randrange(len(types) - 1)}:
        followers = _type_names(scenario)[place + 1 :]
        types[place]["then"] = [
            {"type": dice.choice(followers)} | dice.some(0.4, count=[2, 3]) for _ in range(dice.randint(1, 2))
        ]
    scenario["jobs"] //= 3
    _set(policy, "platform", dice.some(0.3, next_stage_at=["front"]))


def periodic(dice, scenario, policy):
    job_type = dice.choice([each for each in scenario["job_types"] if "rate" in each])
    for key in ("rate", "arrivals", "profile"):
        job_type.pop(key, None)
    job_type |= dice.choice([{"every": 2}, {"every": 7, "burst": 5}, {"cron": "* * * * *", "burst": 12}])


def random_delays(dice, scenario, policy):
    dice.choice(scenario["job_types"])["delay"] = dice.duration()


def sweep(dice, scenario, policy):
    _leased(dice, scenario, policy, sweep=dice.choice([1, 5]))
    _incidents(dice, scenario, *dice.choices(["crash", "partition"], k=2))


def missed_heartbeats(dice, scenario, policy):
    _leased(dice, scenario, policy, heartbeat=1, **dice.some(0.6, renew_for=[0, 2, 3.5]))
    dice.choice(scenario["job_types"]).update(duration={"dist": "uniform", "min": 0, "max": 9}, blocking_rate=0.4)


def late_ack(dice, scenario, policy):
    _leased(dice, scenario, policy, late_ack="refuse", heartbeat=None)


def poll_when_busy(dice, scenario, policy):
    _set(policy, "delivery", {"poll": dice.choice([1, 2.5]), "poll_when_busy": True})


def queues_in_turn(dice, scenario, policy):
    _set(policy, "platform", {"queue_choice": "round_robin"})


def workers_in_line(dice, scenario, policy):
    choice = dice.choice(["longest_waiting", "longest_waiting_slot"])
    _set(policy, "platform", {"worker_choice": choice} | dice.some(0.6, wait_timeout=[1, 4]))
    _set(policy, "delivery", {"poll": 0} | dice.some(0.3, prefetch=[1, 2]))
    scenario["pools"][0] |= dice.some(0.5, concurrency=[2, 3])


def poll_backoff(dice, scenario, policy):
    _set(policy, "delivery", {"poll": dice.choice([2.5, 4, 16])})
    _set(policy, "platform", {"poll_backoff": True})


def sweeping_workers(dice, scenario, policy):
    """All of a pool's workers stop now and then, since only that tells these sweeps from the broker's."""
    _leased(dice, scenario, policy, sweep=dice.choice([1, 3, 7]), **dice.some(0.3, renew_for=[4, 9]))
    _set(policy, "platform", {"swept_by": dice.choice(["workers", "workers_in_two_passes"])})
    for kind in dice.choices(["crash", "crash", "partition", "deploy"], k=3):
        incident = dice.incident(scenario, kind)
        incident.pop("count", None)
        scenario.setdefault("incidents", []).extend(incident | {"pool": pool["name"]} for pool in scenario["pools"])


def timeout_restart(dice, scenario, policy):
    rules = _layer(dice, scenario, policy)
    rules["timeout"] = dice.choice([1, 2])
    _set(rules, "delivery", {"on": rules.get("delivery", {}).get("on", {}) | {"timeout": "dead"}})
    _set(policy, "platform", {"timeout_restart": dice.choice([0.25, 3])})


def stale_early_acks(dice, scenario, policy):
    """Leases end while jobs are prefetched, so an old copy can start after the newest was delivered."""
    _set(policy, "delivery", {"ack": "early", "lease": dice.choice([1, 2]), "heartbeat": None, "prefetch": 2})
    _set(policy, "retry", {"max_attempts": 6})
    scenario["job_types"][0]["fail_rate"] = 0.4
    _incidents(dice, scenario, *dice.choices(["crash", "partition", "inject"], k=3))


def deploys(dice, scenario, policy):
    _incidents(dice, scenario, "deploy", *dice.choices(["deploy", "resize"], k=dice.randint(0, 3)))
    _shutdown(dice, scenario, policy)


def recycling(dice, scenario, policy):
    dice.choice(scenario["pools"]).update(recycle_after=dice.choice([1, 2, 5]))
    _set(policy, "platform", dice.some(0.5, recycles=["slot"]))
    _shutdown(dice, scenario, policy)


def scalers(dice, scenario, policy):
    # A pool at zero can start and stop workers for ever, each before the batch that it has prefetched is due.
    least = int("batch" in policy and "prefetch" in policy["delivery"])
    _scalers(dice, scenario, policy, lambda: _scaler_rules(dice) | {"min": max(dice.randint(0, 2), least)})
    dice.choice(scenario["pools"])["price"] = 0.4
    _shutdown(dice, scenario, policy)


def kubernetes(dice, scenario, policy):
    keda = {"like": "keda", "poll": dice.choice([2, 5]), "cooldown": dice.choice([0, 7])} | dice.some(0.2, min=[1])
    _scalers(dice, scenario, policy, lambda: _scaler_rules(dice) | dice.choice([{"like": "hpa"}, keda]))
    _set(policy, "platform", dice.some(0.3, queue_length=["ready"]))
    scenario["job_types"][0] |= dice.some(0.5, delay=[25])


def horizon(dice, scenario, policy):
    _scalers(dice, scenario, policy, lambda: {"like": "horizon"} | dice.some(0.3, min=[0, 2], step_up=[3], max=[5]))


def lambda_ramp(dice, scenario, policy):
    if dice.random() < 0.5:
        _scalers(dice, scenario, policy, lambda: {"like": "lambda", "max": 30} | dice.some(0.5, stabilize=[4]))
    else:
        _set(policy, "platform", {"scaler": "lambda"})
    scenario.setdefault("incidents", []).append({"kind": "inject", "at": 3, "type": "t0", "count": 30})


# Workflows come first, so that the others also reach the job types that they add.
MECHANISMS = {
    each.__name__: each
    for each in (
        *(workflows, periodic, random_delays, type_settings, retry_queue, requeue_at_front, countdowns),
        *(fleet_limits, worker_limits, key_limits, refusals, troubled_dependency, quotas, connections),
        *(keys, unique, in_order, fair_keys, partitions, lifo_above),
        *(sweep, missed_heartbeats, late_ack, poll_when_busy, queues_in_turn),
        *(workers_in_line, poll_backoff, sweeping_workers, timeout_restart, stale_early_acks),
        *(deploys, recycling, scalers, kubernetes, horizon, lambda_ramp),
    )
}
