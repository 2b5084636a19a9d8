"""SciPy's L-BFGS on our gradient."""

import itertools
import math
from typing import Any

import numpy as np

from fastml._core.gate import Floats
from fastml.kernels import mlp

from ._data import kernel_inputs
from ._run import DivergenceError, Job, Run

BATCH_SIZE = 512


class Objective:
    """The penalised mean loss over all training rows, as a function of the compact parameters."""

    def __init__(self, network: mlp.Network, job: Job) -> None:
        layout, data = network.layout, job.training
        self._network, self._job = network, job
        batch_size = min(BATCH_SIZE, len(data.rows))
        self._trainer = mlp.Trainer(network, kernel_inputs(data.X), mlp.SUM, batch_size)
        self._total_weight = data.total_weight()
        self._n_weights = sum(a * b for a, b in itertools.pairwise(layout.sizes))
        self._positions = layout.compact(np.arange(layout.n_parameters))
        self._gradient = layout.zeros()

    def __call__(self, compact: Floats) -> tuple[float, Floats]:
        trainer, alpha = self._trainer, self._job.settings.rule.alpha
        self._network.parameters[self._positions] = compact
        trainer.moments.fill(0)
        for samples in self._job.training.blocks(trainer):
            self._job.check_cancelled()
            trainer.train(samples, mlp.Rule(mlp.SUM))
        weights, gradient = compact[: self._n_weights], trainer.moments.take(self._positions)
        gradient[: self._n_weights] += alpha * weights
        self._gradient[self._positions] = (gradient := gradient / self._total_weight)
        # `weights @ weights` would wake BLAS's threads, which then compete with ours.
        loss = trainer.take_totals().loss + 0.5 * alpha * np.square(weights).sum()
        return loss / self._total_weight, gradient

    def squared_gradients(self) -> Floats:
        """Each layer's, at the last evaluation."""
        return np.add.reduceat(self._gradient**2, self._network.layout.layers["weights_at"])


@np.errstate(over="ignore", invalid="ignore")  # A line search may try absurd steps.
def minimise(run: Run, job: Job) -> None:
    """The network must be float64: a line search needs the loss to more digits than float32 has."""
    from scipy import optimize

    settings, (layout, _, _, parameters) = job.settings, run.network
    objective = Objective(run.network, job)
    has_stalled = False

    def after_iteration(intermediate_result: Any) -> None:
        nonlocal has_stalled
        run.rows_seen += len(job.training.rows)
        stalled = run.record(job, float(intermediate_result.fun), objective.squared_gradients())
        if has_stalled := stalled and settings.early_stopping:
            raise StopIteration

    result = optimize.minimize(
        objective,
        layout.compact(parameters),
        method="L-BFGS-B",
        jac=True,
        callback=after_iteration,
        options={"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol},
    )
    if not result.success or not run.history.losses:  # The last trial point was then not accepted.
        loss, _ = objective(result.x)
        if not math.isfinite(loss):
            raise DivergenceError("the loss overflowed")
        if not run.history.losses:
            run.record(job, float(loss), objective.squared_gradients())
    if not result.success and not has_stalled:
        run.complaint = (
            f"lbfgs failed to converge after {result.nit} iterations ({result.message}); the "
            f"largest gradient is {np.abs(np.asarray(result.jac)).max():.3g}. "
            "Raise max_iter or scale the data."
        )
