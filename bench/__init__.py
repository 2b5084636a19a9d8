"""Benchmarks against the peers. Run them with `make bench`."""
