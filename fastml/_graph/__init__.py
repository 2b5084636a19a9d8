"""Graphs of similar rows: the ground shared by spectral clustering and label spreading."""
