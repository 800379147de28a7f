"""Runs QueueLab from a checkout with nothing but Python 3.11 or later.

python3 start.py            install what is missing into .venv, then serve
python3 start.py test       the same, then run the tests; CONTRIBUTING.md has the options
python3 start.py COMMAND    the same, then any other command, such as `compare`
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
LOCK = ROOT / "requirements.txt"
INSTALLED = VENV / "requirements.sha256"


def install() -> None:
    digest = hashlib.sha256(LOCK.read_bytes()).hexdigest()
    if os.path.exists(PYTHON) and INSTALLED.exists() and INSTALLED.read_text() == digest:
        return
    print(f"Installing QueueLab's dependencies into {VENV}. This happens once.", file=sys.stderr)
    if subprocess.call([sys.executable, "-m", "venv", str(VENV)], stdout=sys.stderr):
        sys.exit("Could not create the environment. On Debian and Ubuntu, install python3-venv first.")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", str(LOCK)]
    if subprocess.call(pip, stdout=sys.stderr):
        sys.exit("Could not install the dependencies; pip's messages are above. Running this again resumes.")
    INSTALLED.write_text(digest)


def main(arguments: "list[str]") -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"QueueLab needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    install()
    if arguments[:1] == ["test"]:
        os.chdir(ROOT)
        command = [PYTHON, "-m", "pytest", *arguments[1:]]
    else:
        named = arguments and (not arguments[0].startswith("-") or arguments[0] in ("-h", "--help", "--version"))
        command = [PYTHON, str(ROOT / "manage.py"), *(arguments if named else ["serve", *arguments])]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)  # Leaves no wrapper to swallow signals.


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
