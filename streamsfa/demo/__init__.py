"""Simulated pumps that go through the real file tail and daemon."""
