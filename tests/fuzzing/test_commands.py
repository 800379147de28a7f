"""An odd value for any flag or file name gives a result or a refusal."""

import sys

import pytest

from queuelab_site.cli import EXIT_BAD_INPUT, main
from queuelab_site.commands.arguments import FLAGS
from tests.fuzzing.odd import TEXTS, generators
from tests.traces.files import CLEAN

SMALL = ["--jobs=20", "--replications=2"]
OUTPUT = ["--jobs-csv", "--threads"]
COMMANDS = [
    (["simulate", *SMALL], [*(flag.name for flag in FLAGS), "--order", "--backoff", "--replications", *OUTPUT]),
    (["compare", *SMALL], ["--policies", "--backoffs"]),
    (["export", "flaky-jobs", "--to=celery", "--policy=fifo/exp"], ["--policy", "--to", "--nearest"]),
    (["import", "jobs.csv"], ["--arrival", "--type", "--time-unit", "--failed", "--replay", "--fit"]),
    *(([name], [""]) for name in ("run", "tune", "import", "examples", "presets")),
]
# No argument can hold a NUL. One that is not UTF-8 reaches Python as half a character.
ARGUMENTS = [*(text for text in TEXTS if "\0" not in text and len(text) < 5000), "caf\udce9", "..", "no/such/folder"]


@pytest.mark.parametrize(("command", "flags"), COMMANDS, ids=[command[0] for command, _ in COMMANDS])
def test_odd_arguments(command, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sys.stderr.reconfigure(errors="backslashreplace")  # As the real one is.
    (tmp_path / "jobs.csv").write_text(CLEAN)
    for seed, chance in generators(3 * len(flags)):
        flag, text = flags[seed % len(flags)], chance.choice(ARGUMENTS)
        try:
            code = main([*command, *([f"{flag}={text}"] if flag else ["--", text])])
        except SystemExit as refusal:
            code = refusal.code
        printed = capsys.readouterr()
        assert printed.err if code else printed.out, (flag, text)
        assert code <= EXIT_BAD_INPUT, (flag, text)
