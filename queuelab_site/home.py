"""The data folder."""

import os
import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock
from platformdirs import user_data_path


def data_folder() -> Path:
    """The folder's absolute path. A new one is readable by its user alone, as it holds the secret key."""
    folder = Path(os.environ.get("QUEUELAB_HOME") or user_data_path("queuelab", appauthor=False))
    folder = folder.expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


def stored_secret_key(folder: Path) -> str:
    path = folder / "secret-key"
    try:
        with FileLock(folder / "secret-key.lock"):
            if not path.exists() or not path.stat().st_size:
                path.touch(mode=0o600)
                path.write_text(secrets.token_urlsafe(50))
            return path.read_text().strip()
    except OSError as error:
        raise _unusable(folder, error) from None


def _unusable(folder: Path, error: OSError) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"Cannot keep data in {folder}: {error.strerror}. Set QUEUELAB_HOME to another folder.")
