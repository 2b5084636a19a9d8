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
from ._run import Job, OptimiserState, Run, random_network
from ._settings import Settings


def require_room(
    sizes: tuple[int, ...], dtype: np.dtype[Any], settings: Settings, n_rows: int
) -> None:
    n_parameters = sum((a + 1) * b for a, b in itertools.pairwise(sizes))
    # Parameters and optimiser state, with their saved copies; L-BFGS remembers 10 pairs of vectors.
    copies = 30 if settings.solver == "lbfgs" else 6
    batch = settings.batch_size if settings.augmenters else min(settings.batch_size, n_rows)
    at_once = min(settings.n_init, runtime.thread_count()) if settings.n_init > 1 else 1
    numbers = at_once * (copies * n_parameters + 2 * batch * sum(sizes))
    require_memory(numbers * dtype.itemsize, f"Training a network of {n_parameters:,} parameters")


def train_best(
    first: Run,
    job: Job,
    X_unlabeled: Matrix | None,
    *,
    is_new: bool,
    one_epoch: bool,
    verbose: object,
) -> Run:
    """Train `first` and, if it is new, `n_init - 1` other starts."""
    settings = job.settings
    n_starts, pretrain_epochs = (settings.n_init, settings.pretrain_epochs) if is_new else (1, 0)
    # Seeds come from a copy of the stream, so the first start is the fit that n_init=1 gives.
    seeds = copy.deepcopy(first.random).randint(2**31, size=n_starts) if n_starts > 1 else ()
    contenders: dict[tuple[float, int], Run] = {}
    is_over = False

    def check_cancelled() -> None:
        if is_over:
            raise CancelledError

    def train(start: int) -> None:
        nonlocal is_over
        try:
            run = _restart(first, seeds[start]) if start else first
            if pretrain_epochs:
                pretrain(run, job, X_unlabeled)
            if settings.solver == "lbfgs":
                minimise(run, job)
            else:
                descend(run, job, one_epoch=one_epoch)
            run.finish()
        except CancelledError:
            return
        except BaseException:
            is_over = True
            raise
        contenders[run.final_loss(settings), start] = run
        for beaten in sorted(contenders)[1:]:
            contenders.pop(beaten, None)

    epochs = pretrain_epochs * len(settings.hidden) + (1 if one_epoch else settings.max_iter)
    with progress(verbose, n_starts * epochs, "Training") as advance:
        job = job._replace(advance=advance, check_cancelled=check_cancelled)
        try:
            runtime.map_tasks(train, n_starts)
        finally:
            is_over = True
    return contenders[min(contenders)]


def _restart(like: Run, seed: int) -> Run:
    (layout, activation, loss, _), random = like.network, np.random.RandomState(seed)
    network = random_network(layout.sizes, layout.dtype, activation, loss, random)
    return Run(network, random, OptimiserState(like.state.solver))
