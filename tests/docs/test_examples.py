"""The docs' examples run, and say what the docs say that they do."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from engine.files import read_data
from engine.spec import reference

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def queuelab(arguments, folder):
    ran = subprocess.run([sys.executable, ROOT / "manage.py", *arguments], cwd=folder, capture_output=True, text=True)
    assert ran.returncode in (0, 3), ran.stderr
    return " ".join(ran.stdout.split())


def test_the_readmes_commands(tmp_path):
    *_, (_, commands) = blocks("README.md")  # The tutorial's test records a real system.
    for line in commands.splitlines():
        assert queuelab(shlex.split(line, comments=True)[2:], tmp_path)


def test_the_models_example():
    (_, text), _ = blocks("docs/model.md")
    result = engine.run(engine.parse(engine.Experiment, read_data(text.encode()) | {"replications": 3}))
    assert result.verdicts[0].winner == "jittered (workers=2)"


def test_the_models_workflow():
    _, (_, text) = blocks("docs/model.md")
    metrics = engine.run(engine.parse(engine.Experiment, read_data(text.encode()))).cells[0].metrics
    assert metrics["jobs"] == pytest.approx(8 * metrics["workflows"])


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/reference.md").read_text() == reference.page()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors_in(target), f"{name}#{anchor}"


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
