from engine.importing.recorded import read_settings
from engine.traces.content import Content
from engine.traces.recorder_lines import RecorderLines


def settings_of(path):
    """Of a recording that need hold no job."""
    lines = RecorderLines()
    for block in Content(path).blocks():
        lines.add(block)
    return read_settings(lines)
