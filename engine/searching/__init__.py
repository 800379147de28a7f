"""Finds the size at which a set-up stops holding. Audits, capacity and tuning's headroom share it."""
