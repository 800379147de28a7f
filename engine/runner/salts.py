"""The numbers that stand for names in the kernel."""

import hashlib

from engine.kernel.codes import NONE


def salt(*identity: object) -> int:
    """What a source's draws are addressed by. It comes from names and times, so adding a source moves no other."""
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "little", signed=True)


def key_number(key: str | None) -> int:
    """A key that is a whole number is the one that job types draw. Any other is hashed to below NONE."""
    if key is None:
        return NONE
    is_whole = key.isascii() and key.isdecimal() and len(key) < 19 and key == str(int(key))
    return int(key) if is_whole else NONE - 1 - salt("key", key) % 2**62
