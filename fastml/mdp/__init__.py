"""Markov decision processes: planning with proven error bounds, and tabular learning."""

import lazy_loader

# The names are in __init__.pyi. Only the learners import scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
