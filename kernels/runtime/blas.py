"""Keeping BLAS's threads asleep for small jobs.

Once woken they spin for about a tenth of a second, on the cores that our own threads need next.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas(when: bool = True) -> Iterator[None]:
    """Only counts above 1 are restored, so overlapping callers cannot leave BLAS on one thread."""
    counts = [(library, library.num_threads) for library in _libraries()] if when else []
    lowered = [(library, count) for library, count in counts if count > 1]
    try:
        for library, _ in lowered:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in lowered:
            library.set_num_threads(count)
