"""Real Celery workers on a real broker, and `queuelab record` beside them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.deployment.services import wait_for
from tests.deployment.site import MANAGE, ROOT
from tests.recording.celery_app import make_app


class Recording:
    def __init__(self, path, *arguments, **environment):
        self.path, self.log = path, path.with_suffix(".log")
        with self.log.open("w") as log:
            command = [*MANAGE, "record", "--out", path, *arguments]
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            self.process = subprocess.Popen(command, env=os.environ | environment, **options)

    @property
    def said(self):
        return self.log.read_text()

    def lines(self, kind=None):
        text = self.path.read_text() if self.path.exists() else ""
        return [row for row in map(json.loads, text.split("\n")[:-1]) if kind in (None, row["type"])]

    def workers(self):
        settings = [row["settings"] for row in self.lines("queuelab-settings")]
        return {each["worker"]: each for each in settings if "worker" in each}

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.process.wait(60)


class Shop:
    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder
        self.processes, self.apps = [], []

    def app(self, **settings):
        self.apps.append(make_app(self.broker.url, **settings))
        return self.apps[-1]

    def worker(self, name, flags, **settings):
        """Gives its process once it is taking tasks."""
        log = self.folder / f"{name}.worker"
        log.write_text("")
        command = f"-m celery -A tests.recording.celery_app worker -n {name} -l info --without-mingle {flags}"
        environment = os.environ | {"SHOP_BROKER": self.broker.url, "SHOP_SETTINGS": json.dumps(settings)}
        for variable in ("DJANGO_SETTINGS_MODULE", "CELERY_BROKER_URL"):
            environment.pop(variable, None)
        options = {"cwd": ROOT, "env": environment | {"C_FORCE_ROOT": "1"}, "start_new_session": True}
        process = subprocess.Popen([sys.executable, *command.split(), "-f", log], **options)
        self.processes.append(process)
        wait_for(lambda: " ready." in log.read_text())
        return process

    def record(self, *flags, url=None, **environment):
        """Gives the recording once it is listening."""
        path = self.folder / f"recording-{len(self.processes)}.jsonl"
        recording = Recording(path, "--celery", url or self.broker.url, *flags, **environment)
        self.processes.append(recording.process)
        wait_for(recording.lines)
        return recording

    def close(self):
        for app in self.apps:
            app.close()
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
