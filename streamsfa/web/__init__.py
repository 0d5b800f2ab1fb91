"""The dashboard, its JSON API and the Prometheus metrics."""
