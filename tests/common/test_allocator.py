import platform
import subprocess
import sys
from pathlib import Path

import pytest

LARGE_RESPONSES = """
import threading, psutil
import queuelab_site.wsgi

def respond():
    for _ in range(2):
        b"x" * size
    done.release()
    threading.Event().wait()

size, done, before = 25_000_000, threading.Semaphore(0), psutil.Process().memory_info().rss
for _ in range(6):
    threading.Thread(target=respond, daemon=True).start()
    done.acquire()
print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_the_sites_threads_do_not_each_keep_their_largest_response(tmp_path, monkeypatch):
    monkeypatch.setenv("QUEUELAB_HOME", str(tmp_path))
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")

    kept = subprocess.check_output([sys.executable, "-c", LARGE_RESPONSES], cwd=Path(__file__).parents[2])

    assert int(kept) < 25_000_000
