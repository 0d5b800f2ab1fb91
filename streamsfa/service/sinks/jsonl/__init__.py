"""Readings as JSON Lines: to a file, or to a stream that cannot be read back."""
