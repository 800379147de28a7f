"""Replaying a run of a stored experiment."""
