"""Running whole fits side by side: the folds of a cross-validation, the members of an ensemble."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from fastml.kernels import runtime

from .parallel import threads_for_jobs
from .progress import progress

T = TypeVar("T")
R = TypeVar("R")


def run_members(
    task: Callable[[T], R],
    items: Sequence[T],
    *,
    n_jobs: int | None = None,
    verbose: object = False,
    label: str = "",
) -> list[R]:
    """`[task(item) for item in items]`, on our threads or the joblib backend that the user chose.

    So `task` must pickle, and must return its result. The first error is raised as it is.
    """
    backend, _ = get_active_backend(prefer="threads")
    with threads_for_jobs(n_jobs), progress(verbose, len(items), label) as advance:
        if not getattr(backend, "uses_threads", False):
            # A backend that does not set its workers' thread counts gives each task one core.
            limit = None if backend.supports_inner_max_num_threads else 1
            calls = map(delayed(partial(_run_limited, limit)), [task] * len(items), items)
            results: list[R] = Parallel(n_jobs)(calls)
            advance(len(items))
            return results
        settings = get_config()  # scikit-learn keeps them for each thread.

        def run(position: int) -> R:
            with config_context(**settings):
                result = task(items[position])
            advance()
            return result

        with runtime.serial_blas(when=min(len(items), runtime.thread_count()) > 1):
            return runtime.map_jobs(run, len(items))


def _run_limited(n_threads: int | None, task: Callable[[T], R], item: T) -> R:
    with runtime.limit_threads(n_threads):
        return task(item)


def draw_seeds(
    estimator: Any, random: np.random.RandomState, *, replace: bool = False
) -> dict[str, int]:
    """For `set_params`: a seed for each `random_state` that is None or, with `replace`, for all.

    Fits that shared a stream would draw from it in whatever order their threads ran.
    """
    return {
        name: int(random.randint(2**31 - 1))
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] == "random_state" and (replace or value is None)
    }
