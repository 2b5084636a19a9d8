"""Exact nearest neighbours: search, classification and regression."""

import lazy_loader

# Lazily, so that KDTree does not pay for importing scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
