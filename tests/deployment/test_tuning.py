import json

from engine.tuning import tune
from tests.deployment.services import wait_for
from tests.deployment.work import until_exists
from tests.tuning.specs import STAFFING, experiment


def started(site):
    return site.request("POST", "/api/experiments?tune=true", STAFFING).json["id"]


def test_a_tuning_outlives_a_killed_worker_and_gives_the_same_result(site, tmp_path):
    doomed = site.worker(after=until_exists(tmp_path / "never", only="piece.replications.start"))
    tuning = started(site)
    wait_for(lambda: site.sql("SELECT 1 FROM experiments_piece WHERE status = 'running' AND progress = 0.5"))
    assert site.state(tuning)["run_count"] > 0
    site.kill(doomed)
    site.worker()

    state = site.ended(tuning, 120)
    assert len(site.events(tuning, "lease_expired")) == 1
    assert state["result"] == json.loads(tune(experiment(STAFFING)).model_dump_json())
