"""Metrics by name, and exact search under them: the ground shared by `metrics` and `neighbors`."""
