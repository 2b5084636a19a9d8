"""Clustering."""

import lazy_loader

# Lazily, so that each estimator pays only for its own imports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
