"""Tests, named for the behaviour that they check."""
