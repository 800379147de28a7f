"""docs/command-line.md, tried against the real commands."""

import re
import shlex
import subprocess

import pytest

from queuelab_site.commands.arguments import FLAGS
from tests.deployment.site import MANAGE, ROOT

PAGE = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def gate(folder, old="", new=""):
    (folder / "queue.toml").write_text(blocks("toml")[0].replace(old, new))
    _, *arguments = shlex.split(blocks("sh")[0])
    return subprocess.run([*MANAGE, *arguments], cwd=folder, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(("attempts", "code", "block"), [(20, 0, 0), (4, 3, 1)])
def test_the_gate_passes_and_fails_as_shown_and_leaves_a_report(tmp_path, attempts, code, block):
    finished = gate(tmp_path, "max_attempts = 20", f"max_attempts = {attempts}")

    assert finished.returncode == code
    assert " ".join(finished.stdout.split()).endswith(" ".join(blocks("text")[block].split()))
    assert "production" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_mistyped_metric_does_not_pass_the_gate(tmp_path):
    finished = gate(tmp_path, "latency_p99", "latency_p90")

    assert finished.returncode == 2
    assert "latency_p90" in finished.stderr


def test_every_command_flag_and_default_is_listed():
    def usage(*command):
        return subprocess.check_output([*MANAGE, *command, "--help"], encoding="utf-8")

    commands = re.findall(r"^    (\w+) ", usage(), re.M)
    flags = set(re.findall(r"--[a-z-]+\b(?!-)", usage("compare") + usage("run"))) - {"--help"}

    assert "run" in commands
    assert [name for name in (*commands, *flags) if f"`{name}" not in PAGE] == []
    assert [
        flag for flag in FLAGS if flag.default is not None and f"`{flag.name}` | {flag.default} |" not in PAGE
    ] == []
