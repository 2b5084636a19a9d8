"""What the classifier and the regressor share: fitting, and getting raw scores from `coefs_`."""

import itertools
import operator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Array, Data, Floats, is_sparse, locate
from fastml._core.parameters import check_random_state
from fastml._core.progress import warn_not_converged
from fastml._core.sparse import as_dense_or_csr
from fastml.kernels import mlp

from ._data import Finisher, Matrix, raw_scores
from ._fitting import require_room, train_best
from ._reading import Extras, Reader
from ._run import OptimiserState, Run, random_network
from ._settings import Parameters, Settings, check_activation, check_parameters
from ._targets import LOSSES, Coding, read_y

# Beyond this magnitude, inputs are rare enough to be worth a check that the scores are finite.
HUGE_INPUT = 2.0**30


def is_stochastic(estimator: Parameters) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit is only available for the solvers 'adam' and 'sgd'.")
    return True


class Perceptron(Parameters, Estimator):
    """`coefs_` and `intercepts_` are views of the padded array that the kernels read."""

    _derived = ("_packed",)
    _packed: tuple[mlp.Layout, Floats, list[Floats]]

    coefs_: list[Floats]
    intercepts_: list[Floats]
    loss_curve_: list[float]
    gradient_norms_: Floats
    validation_loss_curve_: list[float] | None
    validation_scores_: list[float] | None
    out_activation_: str
    t_: int

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
        X_unlabeled: Data = None,
    ) -> Self:
        """Train the network. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs, which should have a spread of about 1.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight zero is left out.
        X_val, y_val, sample_weight_val : array-like, optional
            Validation rows. Their loss and score are recorded after each epoch, and with
            `early_stopping` they take the place of held-out rows.
        X_unlabeled : array-like or sparse matrix of shape (n_unlabeled, n_features), optional
            More inputs for pretraining. It needs `pretrain_epochs`.

        Returns
        -------
        self
        """
        return self._fit(X, y, Extras(sample_weight, X_val, y_val, sample_weight_val, X_unlabeled))

    def _choose_coding(self, y: Array, extras: Extras, is_new: bool) -> Coding:
        raise NotImplementedError

    @all_or_nothing
    def _fit(self, X: Data, y: Data, extras: Extras) -> Self:
        settings = check_parameters(self)
        is_new = not (hasattr(self, "coefs_") and (settings.warm_start or extras.is_partial))
        settings = _settings_for_call(settings, extras, is_new)
        X, _ = self._read(X, is_new, None if is_new else self._fitted_dtype())
        y = read_y(y, X.shape[0])
        coding = self._choose_coding(y, extras, is_new)
        dtype = np.dtype(np.float64) if settings.solver == "lbfgs" else X.dtype
        sizes = X.shape[1], *settings.hidden, coding.n_outputs
        require_room(sizes, dtype, settings, X)

        first = self._start(sizes, dtype, coding, settings, is_new)
        if extras.is_partial and not is_new and self._optimiser["solver"] == settings.solver:
            first.state = OptimiserState(**self._optimiser)
        reader = Reader(coding, X.shape[1], X.dtype, dtype, partial(self._read_names, reset=False))
        job = reader.job(X, y, extras, settings, first.random)
        best = train_best(first, job, verbose=self.verbose)

        self.out_activation_ = coding.out_activation
        self._keep_weights(best.network, X.dtype)
        self._keep_history(best, settings, is_new)
        if best.complaint and not extras.is_partial:
            warn_not_converged(best.complaint)
        return self

    def _read(self, X: Data, is_new: bool, dtype: DTypeLike | None = None) -> tuple[Matrix, float]:
        if not is_sparse(X):
            return self._read_for_fit(X, dtype) if is_new else self._read_fitted(X, dtype)
        matrix, magnitude = as_dense_or_csr(X, dtype=dtype)
        if is_new:
            self.n_features_in_ = matrix.shape[1]
        self._require_fitted()
        self._read_names(X, reset=is_new)
        self._require_width(matrix.shape[1])
        return matrix, magnitude

    def _start(
        self,
        sizes: tuple[int, ...],
        dtype: np.dtype[Any],
        coding: Coding,
        settings: Settings,
        is_new: bool,
    ) -> Run:
        random, state = check_random_state(self.random_state), OptimiserState(settings.solver)
        loss = LOSSES[coding.out_activation]
        if is_new:
            return Run(
                random_network(sizes, dtype, settings.activation, loss, random), random, state
            )
        layout, parameters = self._pack(dtype)
        if layout.sizes != sizes:
            raise ValueError(
                f"Training cannot continue: the fitted layers have sizes {layout.sizes}, but "
                f"hidden_layer_sizes and the data call for {sizes}."
            )
        return Run(
            mlp.Network(layout, settings.activation, loss, parameters), random, state, self.t_
        )

    def _keep_weights(self, network: mlp.Network, dtype: np.dtype[Any]) -> None:
        layout, parameters = network.layout, network.parameters
        if layout.dtype != dtype:
            layout = mlp.lay_out(layout.sizes, dtype)
            parameters = layout.join(*network.layout.split(parameters))
        self._adopt(layout, parameters)
        self.n_layers_, self.n_outputs_ = len(layout.sizes), layout.sizes[-1]

    def _keep_history(self, run: Run, settings: Settings, is_new: bool) -> None:
        history = run.history
        self.n_iter_, self.t_ = len(history.losses), run.rows_seen
        self._optimiser = dict(vars(run.state))
        norms = np.array(history.gradient_norms)
        if is_new:
            self.loss_curve_, self.gradient_norms_ = [], norms[:0]
            self.validation_loss_curve_ = self.validation_scores_ = None
        self.loss_curve_ = self.loss_curve_ + history.losses
        self.gradient_norms_ = np.concatenate([self.gradient_norms_, norms])
        self.loss_ = history.losses[-1]
        self.best_loss_ = None if settings.early_stopping else min(self.loss_curve_)
        self.best_validation_score_ = None
        if history.validation_losses:
            self.validation_loss_curve_ = (
                self.validation_loss_curve_ or []
            ) + history.validation_losses
            self.validation_scores_ = (self.validation_scores_ or []) + history.validation_scores
            self.best_validation_score_ = history.validation_scores[
                np.argmin(history.validation_losses)
            ]

    def _fitted_dtype(self) -> DTypeLike:
        return np.float32 if np.asarray(self.coefs_[0]).dtype == np.float32 else np.float64

    def _pack(self, dtype: DTypeLike) -> tuple[mlp.Layout, Floats]:
        """A padded copy of `coefs_` and `intercepts_`."""
        sizes = self.n_features_in_, *(len(biases) for biases in self.intercepts_)
        if (shapes := [np.shape(w) for w in self.coefs_]) != list(itertools.pairwise(sizes)):
            raise ValueError(
                f"coefs_ has shapes {shapes}, which do not join layers of sizes {sizes}."
            )
        layout = mlp.lay_out(sizes, np.dtype(dtype))
        return layout, layout.join(self.coefs_, self.intercepts_)

    def _adopt(self, layout: mlp.Layout, parameters: Floats) -> None:
        self.coefs_, self.intercepts_ = layout.split(parameters)
        self._packed = layout, parameters, self.coefs_ + self.intercepts_

    def _scores(self, X: Matrix, magnitude: float, finish: Finisher | None = None) -> Floats:
        layout, parameters, views = self._packed
        current = [*self.coefs_, *self.intercepts_]
        if len(current) != len(views) or not all(map(operator.is_, current, views, strict=True)):
            layout, parameters = self._pack(layout.dtype)  # The user has put in other arrays.
        activation, loss = check_activation(self.activation), LOSSES[self.out_activation_]
        scores = raw_scores(mlp.Network(layout, activation, loss, parameters), X, finish)
        if magnitude > HUGE_INPUT and (bad := np.asarray(~np.isfinite(scores).all(axis=1))).any():
            raise ValueError(
                f"X is so large {locate(bad)} that the network overflows {layout.dtype}."
            )
        return scores

    def _means(self, X: Data) -> Floats:
        """The outputs after `out_activation_`."""
        X, magnitude = self._read(X, is_new=False)
        if self.out_activation_ == "identity":
            return self._scores(X, magnitude)
        loss = LOSSES[self.out_activation_]
        return self._scores(X, magnitude, lambda scores, _: mlp.to_means(loss, scores))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "coefs_" in state:
            self._adopt(*self._pack(self._fitted_dtype()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _settings_for_call(settings: Settings, extras: Extras, is_new: bool) -> Settings:
    if extras.is_partial and settings.early_stopping:
        raise ValueError("partial_fit does not support early_stopping=True.")
    if (extras.X_val is None) != (extras.y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    if extras.X_val is None and extras.sample_weight_val is not None:
        raise ValueError("sample_weight_val needs X_val and y_val.")
    if extras.X_unlabeled is not None and not settings.pretrain_epochs:
        raise ValueError("X_unlabeled is only used in pretraining, but pretrain_epochs is 0.")
    if not is_new:  # These two only choose where training starts.
        settings = settings._replace(n_init=1, pretrain_epochs=0)
    return settings._replace(max_iter=1) if extras.is_partial else settings
