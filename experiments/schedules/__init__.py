"""Scheduled benchmark runs: the same question, asked again of whatever has changed since."""
