import random

import pytest

import engine
from engine.importing.assembling import assemble
from engine.importing.facts import Basis, Findings

ASSUMED, INFERRED, CONFIGURED, REPORTED, OBSERVED, TYPED = Basis


def source(basis, facts, hosts=None):
    found = Findings(hosts=hosts or {})
    for key, value in facts.items():
        found.add(tuple(key.split(".")), value, basis.name.lower(), basis)
    return found


def jobs(**queues):
    types = {
        f"job_types.{name}": {"rate": 1, "duration": 1} | ({"queue": queue} if queue else {})
        for name, queue in queues.items()
    }
    return source(INFERRED, types | {"scenario.duration": 60})


def assembled(*findings):
    result = assemble(findings)
    engine.plan(engine.parse(engine.Experiment, result.experiment))
    return result


def pools(result):
    rows = result.experiment["scenario"]["pools"]
    return {row["name"]: (row["workers"], row["concurrency"], row.get("queues")) for row in rows}


def today(result):
    (policy,) = result.experiment["policies"]
    return policy


def unknowns(result):
    return "\n".join(each.what for each in result.unknowns)


def test_the_higher_basis_wins_and_the_other_is_kept_beside_it():
    result = assembled(jobs(a=None), source(CONFIGURED, {"policy.timeout": 5}), source(REPORTED, {"policy.timeout": 9}))
    assert today(result) == {"name": "today", "timeout": 9}
    (origin,) = [each for each in result.origins if each.key == "policy.timeout"]
    assert (origin.value, origin.basis) == (9, "reported")
    assert [(each.value, each.source) for each in origin.overruled] == [(5, "configured")]


def test_a_curve_comes_from_one_source_and_the_attempts_may_come_from_another():
    settings = source(
        REPORTED, {"policy.retry": {"curve": "exponential", "cap": 4, "jitter": "full", "max_attempts": 7}}
    )
    waits = source(OBSERVED, {"policy.retry.curve": "list", "policy.retry.delays": [10, 60]})
    retry = today(assembled(jobs(a=None), settings, waits))["retry"]
    assert retry == {"curve": "list", "delays": [10, 60], "max_attempts": 7}


def test_one_typed_key_changes_a_curve_and_keeps_the_rest():
    settings = source(REPORTED, {"policy.retry": {"curve": "exponential", "base": 1, "cap": 60}})
    retry = today(assembled(jobs(a=None), settings, source(TYPED, {"policy.retry.base": 3})))["retry"]
    assert retry == {"curve": "exponential", "base": 3, "cap": 60}


def test_two_distributions_are_not_mixed():
    first = source(INFERRED, {"job_types.a.duration": {"dist": "exponential", "mean": 2}})
    keys = {"dist": "lognormal", "p50": 1, "p95": 3}
    second = source(TYPED, {f"job_types.a.duration.{key}": value for key, value in keys.items()})
    assert assembled(jobs(a=None), first, second).experiment["scenario"]["job_types"][0]["duration"] == keys


def test_a_weak_fact_about_a_type_does_not_hide_a_strong_one_about_its_queue():
    guess = source(INFERRED, {"policy.types.a.retry.max_attempts": 2})
    policy = today(assembled(jobs(a="q"), guess, source(CONFIGURED, {"policy.queues.q.retry.max_attempts": 5})))
    assert policy == {"name": "today", "queues": {"q": {"retry": {"max_attempts": 5}}}}


def test_pods_join_their_deployments_though_one_name_begins_the_other():
    recorded = source(
        REPORTED,
        {"pools.x": {"workers": 2, "concurrency": 4}, "pools.y": {"workers": 1, "concurrency": 8}},
        {"x": ["celery@shop-7d9f8-abcde", "celery@shop-7d9f8-fghij"], "y": ["celery@shop-mail-5c6b7-zzzzz"]},
    )
    manifests = source(
        CONFIGURED,
        {"pools.shop-mail.workers": 5, "pools.shop.workers": 5, "autoscale.shop-mail": {"like": "keda", "max": 9}},
        {"shop": ["shop"], "shop-mail": ["shop-mail"]},
    )
    result = assembled(jobs(a=None), manifests, recorded)
    assert pools(result) == {"x": (2, 4, None), "y": (1, 8, None)}
    assert today(result)["autoscale"] == [{"pool": "y", "like": "keda", "max": 9}]


def test_workers_that_ran_different_queues_are_still_one_pool_and_keep_its_order():
    file = source(CONFIGURED, {"pools.sidekiq": {"concurrency": 10, "queues": ["high", "idle", "low"]}})
    seen = source(
        OBSERVED,
        {
            "pools.1": {"workers": 2, "queues": ["low", "high"]},
            "pools.2": {"workers": 1, "queues": ["low"]},
            "incidents.slow": {"kind": "slowdown", "at": 1, "duration": 5, "factor": 2, "pool": "2"},
        },
    )
    result = assembled(jobs(a="high", b="low"), seen, file)
    assert pools(result) == {"sidekiq": (3, 10, ["high", "idle", "low"])}
    assert result.experiment["scenario"]["incidents"][0]["pool"] == "sidekiq"


def test_a_pool_that_could_be_either_of_two_is_left_out_and_reported():
    size = {"workers": 1, "concurrency": 2}
    recorded = source(REPORTED, {"pools.x": size | {"queues": ["p"]}, "pools.y": size | {"queues": ["q"]}})
    result = assembled(jobs(a="p", b="q"), recorded, source(CONFIGURED, {"pools.shop.workers": 30}))
    assert list(pools(result)) == ["x", "y"]
    assert 'pool "shop" (configured) is the same workers as "x", "y"' in unknowns(result)


def test_a_deployment_that_the_recording_did_not_see_adds_no_workers_to_its_queues():
    size = {"workers": 2, "concurrency": 4, "queues": ["p"]}
    recorded = source(REPORTED, {"pools.x": size}, {"x": ["shop-0", "shop-1"]})
    facts = {"pools.staging": size, "pools.shop": size, "pools.shop.recycle_after": 9}
    result = assembled(jobs(a="p"), recorded, source(CONFIGURED, facts, {"shop": ["shop"], "staging": ["staging"]}))
    assert result.experiment["scenario"]["pools"] == [{"name": "x", "recycle_after": 9} | size]
    assert 'the pool "staging"' in unknowns(result)


def test_pools_with_other_queues_are_both_kept():
    first = source(REPORTED, {"pools.workers": {"workers": 1, "concurrency": 2, "queues": ["p"]}})
    second = source(CONFIGURED, {"pools.workers": {"workers": 3, "concurrency": 4, "queues": ["q"]}})
    result = assembled(jobs(a="p", b="q"), first, second)
    assert pools(result) == {"workers": (1, 2, ["p"]), "workers 2": (3, 4, ["q"])}
    assert not result.unknowns


def test_a_size_with_no_pool_named_goes_to_the_only_pool_that_has_jobs():
    file = source(CONFIGURED, {"pools.x": {"concurrency": 5, "queues": ["p"]}, "pools.idle.queues": ["z"]})
    file.lacks("How many processes.", "", ("pools", "x", "workers"))
    file.lacks("How many idle ones.", "", ("pools", "idle", "workers"))
    result = assembled(jobs(a="p"), file, source(TYPED, {"pools.*.workers": 6}))
    assert pools(result) == {"x": (6, 5, ["p"])}
    assert not result.unknowns


def test_an_assumed_size_counts_slots_and_stays_an_unknown():
    guess = source(ASSUMED, {"pools.*": {"workers": 24, "concurrency": 1}})
    guess.lacks("The workers.", "", ("pools", "*"))
    result = assembled(jobs(a=None), guess, source(CONFIGURED, {"pools.x.concurrency": 10}))
    assert pools(result) == {"x": (3, 10, None)}
    assert [each.path for each in result.unknowns] == [("pools", "x", "workers")]


def test_settings_that_no_job_meets_are_dropped():
    settings = {"policy.types.never.timeout": 1, "job_types.never.queue": "z", "policy.queues.z.timeout": 2}
    result = assembled(jobs(a=None), source(REPORTED, settings | {"policy.types.a.timeout": 3}))
    assert today(result) == {"name": "today", "types": {"a": {"timeout": 3}}}
    assert [row["name"] for row in result.experiment["scenario"]["job_types"]] == ["a"]


def test_a_queue_that_no_pool_serves_gets_a_stand_in():
    file = source(CONFIGURED, {"pools.x": {"workers": 2, "concurrency": 5, "queues": ["p"]}})
    result = assembled(jobs(a="p", b="q"), file, source(ASSUMED, {"pools.*": {"workers": 7, "concurrency": 1}}))
    assert pools(result) == {"x": (2, 5, ["p"]), "unknown workers": (7, 1, ["q"])}
    assert 'Which workers serve "q"' in unknowns(result)


def test_jobs_with_no_queue_join_the_only_one():
    result = assembled(jobs(a=None), source(CONFIGURED, {"pools.x": {"workers": 1, "concurrency": 9, "queues": ["p"]}}))
    assert result.experiment["scenario"]["job_types"][0]["queue"] == "p"
    assert not result.unknowns


def test_settings_alone_say_which_source_gives_jobs():
    result = assemble([source(CONFIGURED, {"pools.x": {"workers": 1, "concurrency": 9, "queues": ["p"]}})])
    assert not result.has_jobs
    assert "queuelab record" in result.unknowns[0].remedy
    assert pools(result) == {"x": (1, 9, ["p"])}


def test_a_setting_that_the_engine_refuses_becomes_an_unknown_unless_it_was_typed():
    ordered = source(CONFIGURED, {"policy.queues.q.in_order": True})
    assert "policy.queues.q.in_order (configured) is left out" in unknowns(assembled(jobs(a="q"), ordered))
    assert today(assemble([jobs(a="q"), ordered], keyed=["a"]))["queues"] == {"q": {"in_order": True}}
    with pytest.raises(engine.SpecError, match=r"concurrency \(typed\)"):
        assemble([jobs(a="q"), source(TYPED, {"pools.*.concurrency": 0})])


def test_figures_with_no_type_named_are_of_every_type_but_a_rate_is_of_one():
    result = assembled(jobs(a=None, b=None), source(TYPED, {"job_types.*.fail_rate": 0.1}))
    assert [row["fail_rate"] for row in result.experiment["scenario"]["job_types"]] == [0.1, 0.1]
    typed = source(TYPED, {"job_types.*": {"rate": 2, "duration": 3}})
    assert assembled(typed).experiment["scenario"]["job_types"] == [{"name": "job", "rate": 2, "duration": 3}]
    with pytest.raises(engine.SpecError, match="--job"):
        assemble([jobs(a=None, b=None), typed])
    with pytest.raises(engine.SpecError, match='did you mean "mail"'):
        assemble([jobs(mail=None), source(TYPED, {"job_types.mial.fail_rate": 0.1})])


def test_no_default_stands_in_for_a_run_time():
    with pytest.raises(engine.SpecError, match='how long the jobs of "a" run'):
        assemble([source(INFERRED, {"job_types.a.rate": 2})])


def test_what_two_sources_lack_is_listed_once():
    first, second = Findings(), Findings()
    first.lacks("The retries.", "", ("policy", "retry"))
    second.lacks("How jobs retry.", "", ("policy", "retry"))
    assert "How jobs retry." not in unknowns(assembled(jobs(a=None), first, second))


def test_what_every_type_answers_is_not_unknown():
    file = Findings()
    file.lacks("The retries.", "", ("policy", "retry"))
    known = source(REPORTED, {"policy.types.a.retry.max_attempts": 3})
    assert "The retries." not in unknowns(assembled(jobs(a=None), file, known))
    assert "The retries." in unknowns(assembled(jobs(a=None, b=None), file, known))


@pytest.mark.parametrize("seed", range(60))
def test_any_mixture_of_sources_can_be_planned(seed):
    rng = random.Random(seed)

    def any_fact():
        pool, queue, name = rng.choice("xyz*"), rng.choice("pqr"), rng.choice("abc")
        layer = rng.choice(["policy", f"policy.queues.{queue}", f"policy.types.{name}"])
        return rng.choice(
            [
                (f"pools.{pool}", {"workers": rng.randint(1, 3), "concurrency": 2}),
                (f"pools.{pool}.queues", rng.sample("pqr", rng.randint(1, 2))),
                (f"autoscale.{pool}", rng.choice([{"like": "hpa", "max": 4}, {"min": 9}, {"like": "keda", "poll": 5}])),
                (f"{layer}.retry", rng.choice([{"curve": "list"}, {"delays": [1]}, {"queue": queue}, {"base": 2}])),
                (f"{layer}.delivery", rng.choice([{"prefetch": 1}, {"ack": "early"}, {"lease": 9}])),
                (f"policy.weights.{queue}", 2),
                ("policy.preset", rng.choice(["celery", "sidekiq"])),
                (f"job_types.{name}.queue", queue),
                ("incidents.crash", {"kind": "crash", "at": 1, "pool": pool}),
            ]
        )

    sources = [source(Basis(rng.randrange(5)), dict(any_fact() for _ in range(6))) for _ in range(3)]
    assert assembled(jobs(a="p", b=None), *sources).has_jobs
