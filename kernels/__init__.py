"""Compiled loops and their block drivers. Arrays, scalars and NamedTuples go in and come out."""

# Cached machine code records module names, so a second import name would corrupt the cache.
if __name__ != "fastml.kernels":
    raise ImportError("Import this package as fastml.kernels.")
