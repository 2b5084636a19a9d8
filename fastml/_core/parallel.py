"""How users choose the number of threads."""

from contextlib import AbstractContextManager

from fastml.kernels import runtime

from .parameters import check_integer

MAX_THREADS = 4096


def threads(n: int) -> AbstractContextManager[None]:
    """Run fastml on `n` threads within a `with` block.

    By default fastml uses every usable core, capped by `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`.
    The setting belongs to the calling thread. It never changes a result.

    Parameters
    ----------
    n : int
        The number of threads, the calling one included, from 1 to 4,096.

    Examples
    --------
    >>> import fastml
    >>> with fastml.threads(1):
    ...     fastml.metrics.pairwise_distances([[0, 0]], [[3, 4]])
    array([[5.]])
    """
    return runtime.limit_threads(check_integer("n", n, at_least=1, at_most=MAX_THREADS))


def threads_for_jobs(n_jobs: int | None) -> AbstractContextManager[None]:
    """Honour scikit-learn's `n_jobs`: None is the current setting, -1 all cores, -2 all but one."""
    if n_jobs is None:
        return runtime.limit_threads(None)
    n_jobs = check_integer("n_jobs", n_jobs, at_most=MAX_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must be None or an integer other than 0; got 0.")
    if n_jobs < 0:
        n_jobs = max(1, runtime.default_thread_count() + 1 + n_jobs)
    return runtime.limit_threads(n_jobs)
