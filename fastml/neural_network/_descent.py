"""Stochastic gradient descent, with momentum or by Adam: epochs, schedules and stopping."""

import numpy as np

from fastml.kernels import mlp, primitives

from ._data import kernel_inputs
from ._run import Job, Run

ADAPTIVE_SLOWDOWN, LEAST_ADAPTIVE_RATE = 5, 1e-6


def descend(run: Run, job: Job) -> None:
    settings, layout, state = job.settings, run.network.layout, run.state
    # An augmenter may add rows, so only without one do the rows at hand limit a batch.
    n_rows = settings.batch_size if settings.augmenters else len(job.training.rows)
    batch_size = min(settings.batch_size, n_rows)
    # Plain runs draw no seed, and so keep to scikit-learn's random stream.
    seed = run.random.randint(2**31) if settings.augmenters or any(settings.dropout) else 0
    X = kernel_inputs(job.training.X)
    trainer = mlp.Trainer(run.network, X, settings.rule.kind, batch_size, settings.dropout, seed)
    trainer.steps_taken = state.steps_taken
    for compact, flat in zip(state.moments, trainer.moments, strict=False):
        layout.expand(compact, flat)
    if not _run_epochs(run, job, trainer, seed):
        run.complaint = (
            f"Stochastic Optimizer: Maximum iterations ({settings.max_iter}) reached, and the "
            f"loss, {run.history.losses[-1]:.4g}, has not converged yet."
        )
    state.moments = [layout.compact(flat) for flat in trainer.moments]
    state.steps_taken = trainer.steps_taken


def _run_epochs(run: Run, job: Job, trainer: mlp.Trainer, seed: int) -> bool:
    """Return whether training converged."""
    settings, data = job.settings, job.training._replace(rows=job.training.rows.copy())
    for _ in range(settings.max_iter):
        if settings.augmenters:
            data = job.training  # Frees the last epoch's rows first.
            # `partial_fit` draws the same seed each time, so the rows seen tell epochs apart.
            data = job.augmented(np.random.default_rng([seed, run.rows_seen]))
        if settings.shuffle:
            run.random.shuffle(data.rows)
        rule = _scheduled_rule(run, job)
        for samples in data.blocks(trainer):
            job.check_cancelled()
            trainer.train(samples, rule)
        n_rows, totals = len(data.rows), trainer.take_totals()
        run.rows_seen += n_rows
        loss = (totals.loss / _outputs_averaged(run.network) + totals.penalty) / n_rows
        if run.record(job, loss, totals.squared_gradients / n_rows):
            if settings.schedule != "adaptive" or rule.rate <= LEAST_ADAPTIVE_RATE:
                return True
            run.state.slowdown *= ADAPTIVE_SLOWDOWN
            run.state.epochs_stalled = 0
    return False


def _scheduled_rule(run: Run, job: Job) -> mlp.Rule:
    rule, schedule = job.settings.rule, job.settings.schedule
    if schedule == "invscaling":
        return rule._replace(rate=rule.rate * (run.rows_seen + 1) ** -job.settings.power_t)
    if schedule == "adaptive":
        return rule._replace(rate=rule.rate / run.state.slowdown)
    return rule


def _outputs_averaged(network: mlp.Network) -> int:
    """scikit-learn descends the sum of the outputs' squared errors, but reports their mean."""
    return network.layout.sizes[-1] if network.loss == primitives.losses.SQUARED else 1
