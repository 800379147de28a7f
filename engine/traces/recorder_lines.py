"""What a recording says of itself, picked out while its jobs are read, so that a long file is read only once."""

import re
from collections import deque

PREFIX = "queuelab-"  # Of the type of each line that is the recorder's own.
_HEADER_OR_SETTINGS = re.compile(rb'"queuelab-(?:recording|settings)"')


class RecorderLines:
    def __init__(self) -> None:
        self.own: list[bytes] = []  # The headers and the settings. Only the file's last line can lack its line feed.
        self.last = deque[bytes](maxlen=2)  # The very last may be cut short.

    def add(self, block: bytes, may_hold_own: bool = True) -> None:
        """A block of whole lines."""
        position = 0
        while may_hold_own and (found := _HEADER_OR_SETTINGS.search(block, position)):
            position = block.find(b"\n", found.end()) + 1 or len(block)
            self.own.append(block[block.rfind(b"\n", 0, found.start()) + 1 : position])
        self.last.extend(block[-(1 << 20) :].rstrip().rsplit(b"\n", 2)[-2:])
