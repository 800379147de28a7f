"""Results may move only with the engine's version. After raising it, `python -m tests.engine.test_pinned` pins anew."""

import json
from pathlib import Path

import pytest

import engine
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import experiment

PINS = Path(__file__).with_name("pinned") / f"engine-{engine.ENGINE_VERSION}.jsonl"


def pin(spec):
    cell = engine.run(engine.parse(engine.Experiment, spec)).cells[0]
    return {"spec": spec, "workload": cell.workload, "metrics": cell.metrics}


@pytest.mark.parametrize("line", range(40))
def test_results_have_not_moved(line):
    pinned = json.loads(PINS.read_text().splitlines()[line])
    now = pin(pinned["spec"])
    now["metrics"] = {name: now["metrics"][name] for name in pinned["metrics"]}  # A new metric moves nothing.
    assert now == pinned, "results have moved: raise ENGINE_VERSION and say so in the changelog"


if __name__ == "__main__":
    specs = [
        experiment(*mixed_case(seed, 500), replications=2).model_dump(mode="json", exclude_unset=True)
        for seed in range(40)
    ]
    with PINS.open("x") as file:
        file.writelines(json.dumps(pin(spec)) + "\n" for spec in specs)
