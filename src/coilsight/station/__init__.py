"""The operator station: pages, a JSON API and metrics for a line and its store."""
