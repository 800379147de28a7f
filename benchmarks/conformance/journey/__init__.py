"""The whole path on real systems: record, import, change a setting, export it, run again, and compare."""
