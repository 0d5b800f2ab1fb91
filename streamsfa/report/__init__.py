"""The offline report, and the charts that it shares with the dashboard."""
