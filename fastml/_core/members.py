"""Running whole fits side by side: the folds of a cross-validation, the members of an ensemble."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from fastml.kernels import runtime

from .gate import Data, Indices
from .parallel import threads_for_jobs
from .parameters import check_random_state
from .progress import progress

SMALL = 10_000  # Cells.
QUICK = 6e-3  # Seconds. A fit to small data that ends sooner mostly holds the GIL.


def run_members[T, R](
    task: Callable[[T], R],
    items: Sequence[T],
    *,
    n_jobs: int | None = None,
    verbose: object = False,
    label: str = "",
    data: Data = None,
) -> list[R]:
    """`[task(item) for item in items]`, on our threads or the joblib backend that the user chose.

    So `task` must pickle, and must return its result. The first error is raised as it is. Unless
    `n_jobs` is given, tasks on small `data` all run on the calling thread if the first is quick.
    """
    backend, _ = get_active_backend(prefer="threads")
    with threads_for_jobs(n_jobs), progress(verbose, len(items), label) as advance:
        if not getattr(backend, "uses_threads", False):
            # A backend that does not set its workers' thread counts gives each task one core.
            limit = None if backend.supports_inner_max_num_threads else 1
            calls = map(delayed(partial(_run_limited, limit, task)), items)
            results: list[R] = Parallel(n_jobs)(calls)
            advance(len(items))
            return results
        settings = get_config()  # scikit-learn keeps them for each thread.

        def run(position: int) -> R:
            with config_context(**settings):
                result = task(items[position])
            advance()
            return result

        is_small = n_jobs is None and math.prod(getattr(data, "shape", [math.inf])) < SMALL
        return _run_on_threads(run, len(items), is_small)


def _run_on_threads[R](run: Callable[[int], R], count: int, is_small: bool) -> list[R]:
    started = time.perf_counter()
    first = [run(0)] if is_small else []
    is_quick, n_left = is_small and time.perf_counter() - started < QUICK, count - len(first)
    with ExitStack() as stack:
        if is_quick:
            stack.enter_context(runtime.limit_threads(1))
        elif min(n_left, runtime.thread_count()) > 1:
            stack.enter_context(runtime.serial_blas())
            # scikit-learn swaps the warning filters, and on threads can leave them swapped.
            stack.enter_context(warnings.catch_warnings())
        return first + runtime.map_jobs(lambda i: run(len(first) + i), n_left)


def _run_limited[T, R](n_threads: int | None, task: Callable[[T], R], item: T) -> R:
    with runtime.limit_threads(n_threads):
        return task(item)


def rows_of(data: Data, rows: Indices) -> Data:
    """Some rows of an array, sparse matrix, frame or list. The common kinds skip slow checks."""
    if (type(data) is np.ndarray and data.flags.c_contiguous) or hasattr(data, "iloc"):
        return data.take(rows, axis=0)  # Several times faster than indexing, for narrow rows.
    return _safe_indexing(data, rows)


def draw_seeds(estimator: Any, seed: int | None = None) -> dict[str, int]:
    """For `set_params`: a value for every `random_state` or, with no seed, each that is None.

    Fits that shared a stream would draw from it in whatever order their threads ran.
    """
    names = sorted(
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and (seed is not None or value is None)
    )
    seeds = check_random_state(seed).randint(2**31 - 1, size=len(names)).tolist() if names else []
    return dict(zip(names, seeds, strict=True))
