"""The tutorial, followed word for word on a real Redis and a real Celery worker."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.deployment.services import free_port, is_listening, wait_for
from tests.docs.test_examples import ROOT, blocks

PORT = "6390"


class Reader(ExitStack):
    """Types the tutorial's commands, and presses Ctrl-C where it says to. Redis gets a free port."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.running = folder, free_port(), {}
        (folder / "shop.py").write_text((ROOT / "examples/shop.py").read_text().replace(PORT, str(self.port)))
        (folder / "queuelab").write_text(f'#!/bin/sh\nexec python "{ROOT / "manage.py"}" "$@"\n')
        (folder / "queuelab").chmod(0o755)
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith(("CELERY", "DJANGO"))}
        self.environment["PATH"] = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])

    def type(self, line):
        """Gives what it printed, unless it goes on running."""
        line = line.replace(PORT, str(self.port))
        if line.startswith("redis-server"):
            self._start("redis", line.removesuffix("&"))
            wait_for(lambda: is_listening(self.port))
        elif line.startswith("celery"):
            self._interrupt("worker")
            self._start("worker", line)
        elif line.startswith("queuelab record"):
            self._start("recorder", line)
            wait_for(lambda: "Recording" in (self.folder / "recorder.log").read_text())
        else:
            if line.startswith("queuelab import"):
                self._interrupt("recorder")
            ran = subprocess.run(line, capture_output=True, text=True, timeout=300, **self._shell())
            assert ran.returncode == 0, ran.stderr
            return ran.stdout
        return ""

    def _shell(self):
        return {"shell": True, "cwd": self.folder, "env": self.environment}

    def _start(self, name, line):
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(f"exec {line}", stdout=log, stderr=log, start_new_session=True, **self._shell())
        self.running[name] = self.enter_context(process)
        self.callback(self._kill, process)

    def _interrupt(self, name):
        if process := self.running.pop(name, None):
            process.send_signal(signal.SIGINT)
            process.wait(120)

    def _kill(self, process):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def words_of(text):
    """Without the figures, since each real run has its own."""
    return " ".join(word for word in text.split() if not re.search(r"\d|^(±|m?s\*?:?|to|\.{3})$", word))


@pytest.mark.slow
def test_the_tutorial_from_start_to_finish(tmp_path):
    printed, lost, checked = "", [], 0
    with Reader(tmp_path) as reader:
        for language, text in blocks("docs/tutorial.md"):
            if language == "sh":
                printed = "".join(reader.type(line) for line in text.splitlines())
                lost += map(int, re.findall(r"orders, (\d+) lost", printed))
            elif language == "toml":
                with (tmp_path / "shop.toml").open("a") as file:
                    file.write(f"\n{text}")
            elif language == "python":
                assert text in (tmp_path / "queue_policy.py").read_text().replace("'", '"')  # As ruff writes the docs.
            else:
                for line in text.splitlines():
                    assert words_of(line) in words_of(printed)
                checked += 1
    today, changed = lost
    assert (checked, changed) == (4, 0)
    assert today > 3
