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
    message = message.replace(url, shown(url))
    for piece in sorted(pieces, key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", message)
    return message
