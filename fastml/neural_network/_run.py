"""One network on its way from a start to a fit, and the record of how that went."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastml._core.gate import Floats
from fastml.kernels import mlp

from ._data import Dataset, raw_scores
from ._settings import Settings

# A loss that is this many times the untrained network's has blown up, even if it is finite.
BLOW_UP = 1e3


class Job(NamedTuple):
    """What all the starts of one fit share."""

    settings: Settings
    training: Dataset
    validation: Dataset | None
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
            raise diverged(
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
            raise diverged("the validation loss overflowed")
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

    def finish(self) -> None:
        """Go back to the best weights, if stopping early."""
        if self.best_parameters is not None:
            self.network.parameters[:] = self.best_parameters
            self.best_parameters = None
        if not np.isfinite(self.network.parameters).all():
            raise diverged("the weights overflowed")

    def final_loss(self, settings: Settings) -> float:
        """What starts are compared by."""
        losses = self.history.validation_losses or self.history.losses
        return min(losses) if settings.early_stopping else losses[-1]


def mean_loss(network: mlp.Network, scores: Floats, data: Dataset) -> float:
    """Without the penalty. `scores` has a row for every row of `data.X`."""
    losses = mlp.losses_of(network.loss, scores, data.targets)
    if len(data.weights):
        return float(losses @ data.weights / data.weights.sum())
    return float(losses.mean(dtype=np.float64))


def diverged(symptom: str) -> ValueError:
    return ValueError(
        f"Training diverged: {symptom}. Scale X (and, for regression, y) to a spread of about 1, "
        "for example with StandardScaler, or lower learning_rate_init."
    )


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
