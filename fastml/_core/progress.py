"""Telling the user how an iteration is going, and when it stops short."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

PACKAGE = str(Path(__file__).parents[1])
VERBOSITY = int, np.integer, np.bool_, type(None)


@contextmanager
def progress(verbose: object, total: int | None, title: str) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1, **figures)`, which draws a bar if `verbose`."""
    if not isinstance(verbose, VERBOSITY):
        raise ValueError(f"verbose must be True, False or an integer; got {verbose!r}.")
    if not verbose:
        yield lambda steps=1, **figures: None
        return
    from tqdm.auto import tqdm  # Quiet runs skip the import.

    with tqdm(total=total, desc=title) as bar:

        def advance(steps: int = 1, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(steps)

        yield advance


def warn_not_converged(message: str) -> None:
    """Issue scikit-learn's `ConvergenceWarning`, which users already filter on."""
    from sklearn.exceptions import ConvergenceWarning  # Slow to import, and seldom needed.

    warn(message, ConvergenceWarning)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line that called into fastml."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
