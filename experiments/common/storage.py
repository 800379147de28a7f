"""When data cannot be stored, as on a full disk, say so in one line: on the page, in the API and in the log."""

import errno
import logging
import sqlite3
import sys

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

FULL, READ_ONLY = "the disk is full", "the data folder is read-only"
_OF_SQLITE = {
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_READONLY: READ_ONLY,
    sqlite3.SQLITE_IOERR: "the disk is full, read-only or failing",
    sqlite3.SQLITE_CANTOPEN: "the database file cannot be opened; its disk may be full or read-only",
    sqlite3.SQLITE_BUSY: "the database is locked by another program",
    sqlite3.SQLITE_CORRUPT: "the database file is damaged",
    sqlite3.SQLITE_NOTADB: "the database file is damaged",
}
_OF_SYSTEM = {errno.ENOSPC: FULL, errno.EDQUOT: FULL, errno.EFBIG: FULL, errno.EROFS: READ_ONLY}
POSTGRES_DISK_FULL = "53100"


def storage_trouble(error: BaseException | None) -> str | None:
    """The cause in words, if it lies with the disk or the database and not in the code."""
    if error is None:
        return None
    if isinstance(error, OSError):
        return _OF_SYSTEM.get(error.errno or 0)
    if isinstance(error, sqlite3.Error):
        return _OF_SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if isinstance(error, OperationalError) and hasattr(cause := error.__cause__, "sqlstate"):
        return FULL if getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL else "the database is not answering"
    # Django, SQLAlchemy and Celery each wrap the error that they are given.
    return storage_trouble(error.__cause__ or error.__context__)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`. It must not touch the database."""
    trouble = storage_trouble(sys.exception())
    status = 507 if trouble == FULL else 503 if trouble else 500
    if request.path.startswith("/api/"):
        detail = f"This could not be done, as {trouble}." if trouble else "The server failed. Its log has the details."
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(render_to_string("500.html", {"trouble": trouble}), status=status)


class OneLineForTrouble(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and (trouble := storage_trouble(record.exc_info[1])):
            record.msg, record.args = f"{record.getMessage().splitlines()[0][:200]}: {trouble}", ()
            record.exc_info = record.exc_text = None
        return True
