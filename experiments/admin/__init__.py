"""The admin. History is read-only here as everywhere: only names and notes change."""

from django.contrib import admin

from experiments.admin import access, history, library, sandboxes, schedules

__all__ = ["access", "history", "library", "sandboxes", "schedules"]

admin.site.site_header = admin.site.site_title = "QueueLab admin"
