"""Trying the monitor on recorded files: what `inspect` and `analyze` do."""
