"""Classical machine learning in pure Python, on vectorised Numba kernels."""

import lazy_loader

__version__ = "0.1.0"

# The names are in __init__.pyi, and each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
