import pytest

from tests.helpers import SMALL

STEADY = {"jobs": 200, "job_types": [{"rate": 1, "arrivals": "constant", "duration": 2}], "pools": [{"workers": 1}]}
SLOW, FAST = {"name": "one"}, {"name": "three", "pools": [{"workers": 3}]}
SEEDS = {"scenario.seed": [1, 2]}


@pytest.mark.parametrize(
    ("keys", "headline"),
    [
        ({"policies": [SLOW, FAST]}, "three wins"),
        ({"policies": [SLOW, SLOW | {"name": "same"}]}, "No clear winner; one leads"),
        ({"policies": [SLOW, FAST], "require": ["latency_p95 < 1"]}, "No policy qualifies"),
        ({"policies": [SLOW, FAST], "vary": SEEDS}, "three wins in 2 of 2 cases"),
        ({"policies": [SLOW, SLOW | {"name": "same"}], "vary": SEEDS}, "No clear winner in any of 2 cases"),
        ({"policies": [SLOW, FAST], "vary": SEEDS, "require": ["jobs < 1"]}, "No policy qualifies in any of 2 cases"),
        ({"policies": [FAST]}, "One policy, nothing to compare"),
        ({"policies": [SLOW]}, "One policy, overloaded"),
        ({"policies": [SLOW], "require": ["latency_p95 < 3"]}, "Misses the requirements"),
        (
            {"policies": [SLOW], "require": ["latency_p95 < 3"], "vary": {"scenario.load": [0.1, 1]}},
            "Meets the requirements in 1 of 2 cases",
        ),
        (
            {"policies": [SLOW], "require": ["latency_p95 < 3"], "vary": {"scenario.pools.0.workers": [1, 3]}},
            "one (workers=3) wins",
        ),
    ],
)
def test_headline(finished, keys, headline):
    assert finished(SMALL | {"scenario": STEADY} | keys).headline == headline


def test_a_winner_is_not_named_without_its_models_miss(finished):
    evidence = {"checked": 3, "misses": [{"metric": "latency_p95", "recorded": 9, "simulated": 2}]}
    experiment = finished(SMALL | {"scenario": STEADY | {"evidence": evidence}, "policies": [SLOW, FAST]})
    assert experiment.headline == "three wins (the model missed its backtest)"
