import json

import engine
from engine.auditing import audit
from tests.auditing.site_specs import SHOP
from tests.deployment.services import wait_for
from tests.deployment.work import until_exists


def test_an_audit_outlives_a_killed_worker_and_gives_the_commands_result(site, tmp_path):
    has_a_fault = "any(cell.setup.resolved.scenario.incidents for cell in plan.cells)"
    doomed = site.worker(after=until_exists(tmp_path / "never", only=has_a_fault))
    started = site.request("POST", "/api/experiments?audit=true", SHOP).json["id"]
    wait_for(lambda: site.sql("SELECT 1 FROM experiments_piece WHERE status = 'running' AND progress = 0.5"))
    assert site.state(started)["run_count"] > 0
    site.kill(doomed)
    site.worker()

    state = site.ended(started, 120)
    assert site.events(started, "lease_expired")
    assert state["result"] == json.loads(audit(engine.parse(engine.Experiment, SHOP)).model_dump_json())
