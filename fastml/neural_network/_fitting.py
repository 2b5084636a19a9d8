"""Training several starts side by side, and keeping the best."""

import copy
import itertools
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.progress import progress
from fastml.kernels import runtime

from ._data import Matrix
from ._descent import descend
from ._lbfgs import minimise
from ._pretraining import pretrain
from ._run import DivergenceError, Job, OptimiserState, Run, random_network
from ._settings import Settings


def require_room(
    sizes: tuple[int, ...], dtype: np.dtype[Any], settings: Settings, X: Matrix
) -> None:
    n_rows, is_dense = X.shape[0], isinstance(X, np.ndarray)
    n_parameters = sum((a + 1) * b for a, b in itertools.pairwise(sizes))
    # Parameters and optimiser state, with their saved copies; L-BFGS remembers 10 pairs of vectors.
    copies = 30 if settings.solver == "lbfgs" else 6
    batch = settings.batch_size if settings.augmenters else min(settings.batch_size, n_rows)
    at_once = min(settings.n_init, runtime.thread_count()) if settings.n_init > 1 else 1
    numbers = at_once * (copies * n_parameters + batch * (2 * sum(sizes[1:]) + sizes[0] * is_dense))
    require_memory(numbers * dtype.itemsize, f"Training a network of {n_parameters:,} parameters")


def train_best(first: Run, job: Job, *, verbose: object) -> Run:
    """Train `first` and `n_init - 1` other starts. One that diverges only drops out."""
    settings = job.settings
    # Seeds come from a copy of the stream, so the first start is the fit that n_init=1 gives.
    random = copy.deepcopy(first.random) if settings.n_init > 1 else first.random
    seeds = [random.randint(2**31) for _ in range(1, settings.n_init)]
    leaders: dict[tuple[float, int], Run] = {}
    is_over = False

    def check_cancelled() -> None:
        if is_over:
            raise CancelledError

    def train(start: int) -> DivergenceError | None:
        nonlocal is_over
        try:
            run = _restart(first, seeds[start - 1]) if start else first
            _train(run, job)
        except DivergenceError as error:
            return error.with_traceback(None)
        except CancelledError:
            return None
        except BaseException:
            is_over = True
            raise
        leaders[run.final_loss(settings), start] = run
        for beaten in sorted(leaders)[1:]:
            leaders.pop(beaten, None)
        return None

    epochs = settings.pretrain_epochs * len(settings.hidden) + settings.max_iter
    with progress(verbose, settings.n_init * epochs, "Training") as advance:
        job = job._replace(advance=advance, check_cancelled=check_cancelled)
        try:
            errors = runtime.map_tasks(train, settings.n_init)
        finally:
            is_over = True
    if not leaders:
        raise errors[0] or CancelledError
    return leaders[min(leaders)]


def _train(run: Run, job: Job) -> None:
    if job.settings.pretrain_epochs:
        pretrain(run, job)
    start = run.network._replace(parameters=run.network.parameters.copy())
    if job.settings.solver == "lbfgs":
        minimise(run, job)
    else:
        descend(run, job)
    run.finish(job, start)


def _restart(like: Run, seed: int) -> Run:
    (layout, activation, loss, _), random = like.network, np.random.RandomState(seed)
    network = random_network(layout.sizes, layout.dtype, activation, loss, random)
    return Run(network, random, OptimiserState(like.state.solver))
