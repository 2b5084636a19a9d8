"""Estimators that fit on Dask arrays and frames. They need the `dask` extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
