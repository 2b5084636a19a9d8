"""SciPy's L-BFGS on our gradient."""

import math
from typing import Any

import numpy as np

from fastml._core.gate import Floats
from fastml.kernels import mlp

from ._run import DivergenceError, Job, Run

BATCH_SIZE = 512


class Objective:
    """The penalised mean loss over all training rows, as a function of the compact parameters."""

    def __init__(self, network: mlp.Network, job: Job) -> None:
        self._network, self._job = network, job
        self._trainer = mlp.Trainer(network, mlp.SUM, min(BATCH_SIZE, len(job.training.rows)))
        self._total_weight = job.training.total_weight()
        self._n_weights = sum(part.size for part in network.layout.split(network.parameters)[0])
        self._gradient: Floats = np.empty(0)

    def __call__(self, compact: Floats) -> tuple[float, Floats]:
        layout, trainer, alpha = self._network.layout, self._trainer, self._job.settings.rule.alpha
        layout.expand(compact, self._network.parameters)
        trainer.moments.fill(0)
        for samples in self._job.training.blocks(trainer):
            self._job.check_cancelled()
            trainer.train(samples, mlp.Rule(mlp.SUM))
        weights, gradient = compact[: self._n_weights], layout.compact(trainer.moments[0])
        with np.errstate(over="ignore", invalid="ignore"):  # A line search may try absurd steps.
            gradient[: self._n_weights] += alpha * weights
            # `weights @ weights` would wake BLAS's threads, which then compete with ours.
            loss = trainer.take_totals().loss + 0.5 * alpha * np.square(weights).sum()
        self._gradient = gradient / self._total_weight
        return loss / self._total_weight, self._gradient

    def squared_gradients(self) -> Floats:
        """Each layer's, at the last evaluation."""
        layout = self._network.layout
        layout.expand(self._gradient, flat := layout.zeros())
        with np.errstate(over="ignore"):
            return np.add.reduceat(flat * flat, layout.layers["weights_at"])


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
            f"largest gradient is {abs(result.jac).max():.3g}. Raise max_iter or scale the data."
        )
