"""The parameters that both estimators take: their defaults, documentation and checks."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Array, Data
from fastml._core.parameters import Seed, check_choice, check_flag, check_integer, check_real
from fastml.kernels import mlp

type Augmenter = Callable[[Any, Array, np.random.Generator], tuple[Data, Data]]

DEFAULT_BATCH_SIZE = 200
PRETRAINING_RATE = 0.003
MOST_STARTS = 100_000

PARAMETERS_DOC = """hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
        The function of the hidden units.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two step after each batch. L-BFGS uses all rows at once; it suits small data.
    alpha : float, default=0.0001
        The L2 penalty on the weights. It is divided by the total sample weight of a batch.
    batch_size : int or "auto", default="auto"
        Rows in a batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        The schedule for "sgd". "invscaling" divides the rate by `(t_ + 1) ** power_t`. "adaptive"
        divides it by 5 whenever progress stalls, and stops once it is below 1e-6.
    learning_rate_init : float, default=0.001
        The first learning rate.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    random_state : int, RandomState, Generator or None, default=None
        An int gives the same first weights, split and batches as it does in scikit-learn.
    tol : float, default=1e-4
        The least fall in the loss that counts as progress. L-BFGS stops when no element of the
        gradient exceeds it.
    verbose : bool, default=False
        Whether to draw a progress bar with the loss.
    warm_start : bool, default=False
        Whether `fit` continues from the fitted weights.
    momentum : float, default=0.9
        The momentum of "sgd", from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether that momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether to judge progress by the validation loss, and end with the weights that made it
        least. The validation rows are `X_val` if given, and otherwise are held out of `X`.
    validation_fraction : float, default=0.1
        The share of rows held out.
    beta_1, beta_2 : float, default=0.9 and 0.999
        How slowly Adam forgets the gradient and its square.
    epsilon : float, default=1e-8
        Keeps Adam from dividing by zero.
    n_iter_no_change : int or inf, default=10
        Training stops after more than this many epochs in a row without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    dropout : float or sequence of float, default=0.0
        The chance that a hidden unit is silenced for a training row: one rate, or one for each
        hidden layer. Not for L-BFGS.
    augment : callable or sequence of callables, default=None
        Before each epoch, `augment(X, y, rng)` gets the training rows, read-only, and a NumPy
        `Generator`, and returns the `X` and `y` to train on. Several apply in turn. See
        `GaussianNoise`, `ImageShift` and `ImageFlip`. Not for L-BFGS.
    pretrain_epochs : int, default=0
        Epochs for which each hidden layer is first trained as an autoencoder of the one below.
    n_init : int, default=1
        Random starts, trained side by side. The one with the least validation loss is kept or,
        without validation rows, the one with the least training loss."""

ATTRIBUTES_DOC = """coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (inputs, units), and biases. They are float32 if `X` was.
    loss_curve_ : list of float
        The training loss of each epoch, with the penalty.
    loss_, best_loss_ : float
        Its last and least values. With early stopping, `best_loss_` is None.
    gradient_norms_ : ndarray of shape (n_epochs, n_layers_ - 1)
        The Euclidean norm of each layer's gradient, as a root mean square over an epoch's batches.
    validation_loss_curve_, validation_scores_ : list of float or None
        After each epoch, the validation rows' loss, without the penalty, and their `score`.
    best_validation_score_ : float or None
        The score at the epoch with the least validation loss.
    n_iter_ : int
        The epochs of the last call.
    t_ : int
        The training rows seen, over all epochs.
    n_layers_, n_outputs_, n_features_in_ : int
        `n_layers_` counts the inputs as a layer.
    feature_names_in_ : ndarray of str
        Only if `X` had column names.
    out_activation_ : str
        The function of the output units."""


class Settings(NamedTuple):
    """Checked parameters."""

    hidden: tuple[int, ...]
    activation: int
    solver: str
    rule: mlp.Rule
    pretraining_rule: mlp.Rule
    batch_size: int
    schedule: str
    power_t: float
    max_iter: int
    max_fun: int
    shuffle: bool
    tol: float
    patience: float
    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    dropout: tuple[float, ...]
    augmenters: tuple[Augmenter, ...]
    pretrain_epochs: int
    n_init: int


@dataclass(eq=False, repr=False)
class Parameters:
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float | Sequence[float] = 0.0
    augment: Augmenter | Sequence[Augmenter] | None = None
    pretrain_epochs: int = 0
    n_init: int = 1


def check_parameters(given: Parameters) -> Settings:
    sizes = _one_or_many(given.hidden_layer_sizes)
    hidden = tuple(check_integer("hidden_layer_sizes", size, at_least=1) for size in sizes)
    solver = check_choice("solver", given.solver, ("adam", "sgd", "lbfgs"))
    schedules = "constant", "invscaling", "adaptive"
    schedule = check_choice("learning_rate", given.learning_rate, schedules)
    adam, sgd = _check_rules(given)
    settings = Settings(
        hidden=hidden,
        activation=check_activation(given.activation),
        solver=solver,
        rule=sgd if solver == "sgd" else adam,
        pretraining_rule=adam._replace(rate=PRETRAINING_RATE),
        batch_size=_check_batch_size(given.batch_size),
        schedule=schedule if solver == "sgd" else "constant",
        power_t=check_real("power_t", given.power_t, at_least=0),
        max_iter=check_integer("max_iter", given.max_iter, at_least=1),
        max_fun=check_integer("max_fun", given.max_fun, at_least=1),
        shuffle=check_flag("shuffle", given.shuffle),
        tol=check_real("tol", given.tol, at_least=0),
        patience=_check_patience(given.n_iter_no_change),
        warm_start=check_flag("warm_start", given.warm_start),
        early_stopping=check_flag("early_stopping", given.early_stopping),
        validation_fraction=check_real(
            "validation_fraction", given.validation_fraction, at_least=0, below=1
        ),
        dropout=_check_dropout(given.dropout, len(hidden)),
        augmenters=_check_augmenters(given.augment),
        pretrain_epochs=check_integer("pretrain_epochs", given.pretrain_epochs, at_least=0),
        n_init=check_integer("n_init", given.n_init, at_least=1, at_most=MOST_STARTS),
    )
    if solver == "lbfgs" and (any(settings.dropout) or settings.augmenters):
        name = "dropout" if any(settings.dropout) else "augment"
        raise ValueError(
            f"{name} needs solver 'adam' or 'sgd': L-BFGS cannot follow a random loss."
        )
    return settings


def check_activation(name: str) -> int:
    return mlp.ACTIVATIONS[check_choice("activation", name, mlp.ACTIVATIONS)]


def _one_or_many(value: object) -> list[Any]:
    return list(value) if _is_many(value) else [value]  # type: ignore[call-overload]


def _is_many(value: object) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _check_rules(given: Parameters) -> tuple[mlp.Rule, mlp.Rule]:
    adam = mlp.Rule(
        mlp.ADAM,
        rate=check_real("learning_rate_init", given.learning_rate_init, above=0),
        alpha=check_real("alpha", given.alpha, at_least=0),
        beta_1=check_real("beta_1", given.beta_1, at_least=0, below=1),
        beta_2=check_real("beta_2", given.beta_2, at_least=0, below=1),
        epsilon=check_real("epsilon", given.epsilon, above=0),
    )
    momentum = check_real("momentum", given.momentum, at_least=0, at_most=1)
    kind = (
        mlp.NESTEROV if check_flag("nesterovs_momentum", given.nesterovs_momentum) else mlp.MOMENTUM
    )
    return adam, adam._replace(kind=kind, beta_1=momentum)


def _check_batch_size(size: object) -> int:
    if isinstance(size, str) and size == "auto":
        return DEFAULT_BATCH_SIZE
    return check_integer("batch_size", size, at_least=1)


def _check_patience(epochs: float) -> float:
    if isinstance(epochs, float) and epochs == math.inf:
        return epochs
    return check_integer("n_iter_no_change", epochs, at_least=1)


def _check_dropout(dropout: object, n_hidden: int) -> tuple[float, ...]:
    rates = tuple(
        check_real("dropout", rate, at_least=0, below=1) for rate in _one_or_many(dropout)
    )
    if not _is_many(dropout):
        return rates * n_hidden
    if len(rates) != n_hidden:
        raise ValueError(
            f"dropout must be one rate, or one for each of the {n_hidden} hidden layers; "
            f"got {len(rates)}."
        )
    return rates


def _check_augmenters(augment: object) -> tuple[Augmenter, ...]:
    augmenters = () if augment is None else tuple(_one_or_many(augment))
    if not all(map(callable, augmenters)):
        raise ValueError(
            f"augment must be a callable (X, y, rng) -> (X, y), or several; got {augment!r}."
        )
    return augmenters


def document[T](cls: type[T]) -> type[T]:
    """Fill the shared parts into an estimator's docstring."""
    text = inspect.cleandoc(cls.__doc__ or "")
    for name, shared in ("{parameters}", PARAMETERS_DOC), ("{attributes}", ATTRIBUTES_DOC):
        text = text.replace(name, shared.replace("\n    ", "\n"))
    cls.__doc__ = text
    return cls
