"""Alarms, wear and sensor health for one machine."""
