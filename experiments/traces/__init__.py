"""The trace library: uploading, the pages, and experiment files that take their traces along."""
