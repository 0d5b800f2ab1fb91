"""The offline report, and the charts that it shares with the dashboard."""

from streamsfa.report.report import Report

__all__ = ["Report"]
