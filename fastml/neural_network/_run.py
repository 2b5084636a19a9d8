"""One network on its way from a start to a fit, and the record of how that went."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastml._core.gate import Floats
from fastml.kernels import mlp

from ._data import Dataset, Matrix, raw_scores
from ._settings import Settings

# A loss that is this many times what training started from has blown up, even if it is finite.
BLOW_UP = 100


class DivergenceError(ValueError):
    def __str__(self) -> str:
        return (
            f"Training diverged: {self.args[0]}. Scale X (and, for regression, y) to a spread of "
            "about 1, for example with StandardScaler, or lower learning_rate_init or alpha."
        )


class Job(NamedTuple):
    """What all the starts of one fit share."""

    settings: Settings
    training: Dataset
    validation: Dataset | None
    X_unlabeled: Matrix | None
    augmented: Callable[[np.random.Generator], Dataset]
    """Draws one epoch's training rows."""
    score: Callable[[Floats, Floats, Floats | None], float]
    """The estimator's `score`, from raw scores, targets and weights."""
    advance: Callable[..., None] = lambda **figures: None
    """Moves the progress bar."""
    check_cancelled: Callable[[], None] = lambda: None
    """Raises if the fit has been given up, so that starts on other threads end too."""


@dataclass
class History:
    """With an entry for each epoch."""

    losses: list[float] = field(default_factory=list)
    gradient_norms: list[Floats] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)


@dataclass
class OptimiserState:
    """What `partial_fit` carries from one call to the next. It is pickled, as a dict."""

    solver: str
    moments: list[Floats] = field(default_factory=list)
    steps_taken: int = 0
    slowdown: float = 1.0
    """What the adaptive schedule has divided the rate by."""
    least_loss: float = math.inf
    epochs_stalled: int = 0


@dataclass
class Run:
    network: mlp.Network
    random: np.random.RandomState
    state: OptimiserState
    rows_seen: int = 0
    history: History = field(default_factory=History)
    complaint: str | None = None
    """Why it stopped short of converging."""
    best_parameters: Floats | None = None

    def record(self, job: Job, loss: float, squared_gradients: Floats) -> bool:
        """Note an epoch. Return whether progress has stalled."""
        history, figures = self.history, {"loss": loss}
        norms = np.sqrt(squared_gradients)
        if not math.isfinite(loss + norms.sum()):
            raise DivergenceError(
                f"in epoch {len(history.losses) + 1}, the loss or its gradient overflowed"
            )
        history.losses.append(loss)
        history.gradient_norms.append(norms)
        if job.validation is not None:
            figures["validation"] = self._validate(job, job.validation)
        job.advance(**figures)
        watched = figures["validation" if job.settings.early_stopping else "loss"]
        return self._has_stalled(watched, job.settings)

    def _validate(self, job: Job, validation: Dataset) -> float:
        scores = raw_scores(self.network, validation.X)
        loss = mean_loss(self.network, scores, validation)
        if not math.isfinite(loss):
            raise DivergenceError("the validation loss overflowed")
        weights = validation.weights if len(validation.weights) else None
        self.history.validation_losses.append(loss)
        self.history.validation_scores.append(job.score(scores, validation.targets, weights))
        return loss

    def _has_stalled(self, loss: float, settings: Settings) -> bool:
        state = self.state
        state.epochs_stalled = (
            state.epochs_stalled + 1 if loss > state.least_loss - settings.tol else 0
        )
        if loss < state.least_loss:
            state.least_loss = loss
            if settings.early_stopping:
                self.best_parameters = self.network.parameters.copy()
        return state.epochs_stalled > settings.patience

    def finish(self, job: Job, start: mlp.Network) -> None:
        """Go back to the best weights, if stopping early, and refuse any that are useless."""
        if self.best_parameters is not None:
            self.network.parameters[:] = self.best_parameters
            self.best_parameters = None
        if not np.isfinite(self.network.parameters).all():
            raise DivergenceError("the weights overflowed")
        loss = min(self.history.losses) if job.settings.early_stopping else self.history.losses[-1]
        if loss > BLOW_UP and loss > BLOW_UP * (first := _penalised_loss(start, job)):
            raise DivergenceError(f"the loss grew from {first:.3g} to {loss:.3g}")

    def final_loss(self, settings: Settings) -> float:
        """What starts are compared by."""
        losses = self.history.validation_losses or self.history.losses
        return min(losses) if settings.early_stopping else losses[-1]


def mean_loss(network: mlp.Network, scores: Floats, data: Dataset) -> float:
    """Without the penalty. `scores` has a row for every row of `data.X`."""
    losses = mlp.losses_of(network.loss, scores, data.targets)[data.rows]
    weights = data.weights[data.rows] if len(data.weights) else None
    with np.errstate(over="ignore"):
        return float(np.average(losses.astype(np.float64), weights=weights))


def _penalised_loss(network: mlp.Network, job: Job) -> float:
    """What an epoch that took no steps would report."""
    data, settings = job.training, job.settings
    weights, _ = network.layout.split(network.parameters)
    squares = sum(float(np.square(part, dtype=np.float64).sum()) for part in weights)
    n_batches = math.ceil(len(data.rows) / settings.batch_size)
    penalty = 0.5 * settings.rule.alpha * squares * n_batches / data.total_weight()
    return mean_loss(network, raw_scores(network, data.X), data) + penalty


def random_network(
    sizes: tuple[int, ...],
    dtype: np.dtype[np.floating],
    activation: int,
    loss: int,
    random: np.random.RandomState,
) -> mlp.Network:
    """Glorot and Bengio's uniform start, drawn in scikit-learn's order."""
    layout = mlp.lay_out(sizes, dtype)
    parameters = layout.zeros()
    spread = 2 if activation == mlp.ACTIVATIONS["logistic"] else 6
    for weights, biases in zip(*layout.split(parameters), strict=True):
        bound = math.sqrt(spread / sum(weights.shape))
        weights[:] = random.uniform(-bound, bound, weights.shape)
        biases[:] = random.uniform(-bound, bound, biases.shape)
    return mlp.Network(layout, activation, loss, parameters)
