"""Installs QueueLab as its users do, and uses it outside the checkout. Needs a package index; takes some minutes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from urllib.parse import urlsplit

import pytest

from tests.deployment.site import ROOT, Site
from tests.helpers import SMALL


def run(*command, cwd=None):
    outside = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    finished = subprocess.run(command, cwd=cwd, env=outside, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def clone(tmp_path):
    """What has been committed."""
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def wheel_of(clone):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", clone.parent, clone)
    wheel = next(clone.parent.glob("*.whl"))
    folders = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert folders == {"engine", "experiments", "queuelab", "queuelab_site"}
    return wheel


def git_url_of(clone):
    return f"git+{clone.as_uri()}"


def assert_serves_and_compares(queuelab, folder):
    (folder / "engine.py").write_text("raise SystemExit('a file of the user was imported')")
    with Site(folder, command=queuelab, cwd=folder, QUEUELAB_CACHE=str(folder / "cache")) as site:
        site.serve()
        assert "Compiling the simulator" in site.log()
        assert site.request("GET", urlsplit(site.printed_links()[0]).path).status == 302
        assets = re.findall(r'"(/static/[^"]+)"', site.request("GET", "/sign-in/").text)
        assert len(assets) > 3
        assert {site.request("GET", asset).status for asset in assets} == {200}
        assert site.ended(site.submit(SMALL))["status"] == "done"
        compared = site.run("compare", "--json")
        assert len(json.loads(compared.stdout)["cells"]) == 9
        assert site.run("run", "flaky-jobs").returncode == 0


@pytest.mark.parametrize("source", [wheel_of, git_url_of])
def test_an_installed_queuelab_works_outside_the_checkout(source, clone, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "--constraint", clone / "requirements.txt", source(clone))
    shutil.rmtree(clone)
    (tmp_path / "work").mkdir()

    assert_serves_and_compares([str(tmp_path / "env/bin/queuelab")], tmp_path / "work")


def test_start_py_installs_once_and_serves(clone, tmp_path):
    start = [sys.executable, str(clone / "start.py")]
    assert "compare" in run(*start, "--help")
    (tmp_path / "work").mkdir()

    with Site(tmp_path / "work", command=start, cwd=tmp_path) as site:
        site.serve()
        assert site.request("GET", "/healthz").status == 200
        assert "Installing" not in site.log()
    assert run("git", "status", "--porcelain", cwd=clone) == ""


def test_the_locks_agree_with_the_project_and_name_no_index():
    def pins(path):
        text = (ROOT / path).read_text()
        assert not re.search(r"://|--(extra-)?index-url|--find-links", text)
        return set(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))

    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", line)[0] for line in wanted} <= {name for name, _ in pins("requirements.txt")}
    assert pins("requirements.txt") <= pins(".ci/requirements.txt")
