"""Greedy layer-wise pretraining: each hidden layer learns to reconstruct the one below it."""

import math

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml.kernels import mlp, primitives, runtime

from ._data import UNWEIGHTED, Matrix, cut, raw_scores, take
from ._run import DivergenceError, Job, Run, random_network

# The most inputs that are held at a time, unless one batch has more.
BLOCK_ELEMENTS = 1 << 20


def pretrain(run: Run, job: Job) -> None:
    for layer in range(len(job.settings.hidden)):
        encoder = run.network.slice(layer, layer + 1)
        n_inputs, n_units = encoder.layout.sizes
        autoencoder = random_network(
            (n_inputs, n_units, n_inputs),
            encoder.layout.dtype,
            encoder.activation,
            primitives.losses.SQUARED,
            run.random,
        )
        first_half = autoencoder.slice(0, 1).parameters
        first_half[:] = encoder.parameters
        _train(autoencoder, run, job, _Inputs(run.network, layer, job))
        encoder.parameters[:] = first_half


class _Inputs:
    """What a layer receives from the training rows and then the unlabelled ones, on demand."""

    def __init__(self, network: mlp.Network, layer: int, job: Job) -> None:
        self._below = network.slice(0, layer) if layer else None
        self._training, self._unlabeled = job.training, job.X_unlabeled
        self._dtype, self.widest = network.layout.dtype, max(network.layout.sizes[: layer + 1])
        n_unlabeled = 0 if job.X_unlabeled is None else job.X_unlabeled.shape[0]
        self.rows = np.concatenate(
            [job.training.rows, job.training.X.shape[0] + np.arange(n_unlabeled)]
        )

    def samples(self, rows: Indices) -> mlp.Samples:
        X, _, known_weights, known_rows = self._training
        is_labelled = rows < X.shape[0]
        inputs = self._encode(take(X, rows[is_labelled]))
        if not is_labelled.all():
            unlabeled = self._encode(take(self._unlabeled, rows[~is_labelled] - X.shape[0]))
            inputs = np.concatenate([inputs, unlabeled])
        weights = UNWEIGHTED
        if len(known_weights):  # An unlabelled row weighs as much as the average training row.
            weights = np.full(len(rows), self._training.total_weight() / len(known_rows))
            weights[: is_labelled.sum()] = known_weights[rows[is_labelled]]
        # The labelled rows now come first, and this order mixes the two kinds again.
        order = np.argsort(np.argsort(~is_labelled, kind="stable"))
        inputs = runtime.readonly(inputs.astype(self._dtype, copy=False))
        return mlp.Samples(inputs, inputs, runtime.readonly(weights), order)

    def _encode(self, X: Matrix) -> Floats:
        if self._below is None:
            return X if isinstance(X, np.ndarray) else X.toarray()
        return mlp.activate_all(self._below.activation, raw_scores(self._below, X))


def _train(autoencoder: mlp.Network, run: Run, job: Job, inputs: _Inputs) -> None:
    """Always by Adam, which needs no tuning from layer to layer."""
    settings = job.settings
    batch_size = min(settings.batch_size, len(inputs.rows))
    trainer = mlp.Trainer(autoencoder, np.empty((0, 0)), mlp.ADAM, batch_size)
    n_batches = max(1, BLOCK_ELEMENTS // (batch_size * inputs.widest))
    for _ in range(settings.pretrain_epochs):
        if settings.shuffle:
            run.random.shuffle(inputs.rows)
        for rows in cut(inputs.rows, min(trainer.rows_per_call, n_batches * batch_size)):
            job.check_cancelled()
            trainer.train(inputs.samples(rows), settings.pretraining_rule)
        loss = trainer.take_totals().loss / len(inputs.rows)
        if not math.isfinite(loss):
            raise DivergenceError("the loss of pretraining overflowed")
        job.advance(reconstruction=loss)
