"""Showing an address, or a message that may quote it, without its credentials."""

import re
from urllib.parse import unquote

# Up to the last @, since people paste passwords that hold @, / or # unescaped.
_USER_INFO = re.compile(r"^(\w[\w+]*://|)(.*)@", re.DOTALL)
_SECRET_PARAMETER = re.compile(r"[?&][^=&]*(?:pass|secret|token|key)[^=&]*=([^&]+)", re.IGNORECASE)


def shown(url: str) -> str:
    return _USER_INFO.sub(r"\1", url).partition("?")[0]


def redacted(message: str, url: str) -> str:
    passwords = [info.partition(":")[2] or info for _, info in _USER_INFO.findall(url)] + _SECRET_PARAMETER.findall(url)
    # A parser that trips on an unescaped character quotes the piece before or after it.
    pieces = [piece for each in passwords for piece in (each, unquote(each), *re.split(r"[/?#@:]", each)) if piece]
    secret = "|".join(map(re.escape, sorted(pieces, key=len, reverse=True))) or "(?!)"
    # The address itself is spared, or a password such as "redis" would be starred out of it, and so given away.
    pattern = rf"({re.escape(shown(url))})|(?<![^\W_])(?:{secret})(?![^\W_])"
    return re.sub(pattern, lambda found: found[1] or "***", message.replace(url, shown(url)))
