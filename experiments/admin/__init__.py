"""The admin. History is read-only here as everywhere: only names and notes change."""

from experiments.admin import access, history, library, sandboxes, schedules

__all__ = ["access", "history", "library", "sandboxes", "schedules"]
