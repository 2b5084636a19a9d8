"""What the two estimators that learn by stochastic gradient descent share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml._core.gate import Data, Floats, Indices, as_unchecked_matrix, check_finite, is_sparse
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_flag,
    check_integer,
    check_random_state,
    check_real,
)
from fastml._core.progress import progress, warn_not_converged
from fastml.kernels import linear, primitives, runtime

from ._base import LinearModel, as_start

losses, sgd = primitives.losses, linear.solvers.sgd

REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.INSENSITIVE,
    "huber": losses.HUBER,
    "epsilon_insensitive": losses.INSENSITIVE,
    "squared_epsilon_insensitive": losses.SQUARED_INSENSITIVE,
}
CLASSIFICATION_LOSSES = {
    "hinge": losses.HINGE,
    "log_loss": losses.LOGISTIC,
    "modified_huber": losses.MODIFIED_HUBER,
    "squared_hinge": losses.SQUARED_HINGE,
    "perceptron": losses.PERCEPTRON,
    **REGRESSION_LOSSES,
}
SCHEDULES = {
    "constant": sgd.CONSTANT,
    "optimal": sgd.OPTIMAL,
    "invscaling": sgd.INVERSE_SCALING,
    "adaptive": sgd.ADAPTIVE,
    "pa1": sgd.AGGRESSIVE,
    "pa2": sgd.AGGRESSIVE_SOFT,
}
# Only these have slopes without bound, so that too long a step feeds on itself.
CURVATURES = {losses.SQUARED: 1.0, losses.SQUARED_HINGE: 2.0, losses.SQUARED_INSENSITIVE: 2.0}
BLOW_UP = 1e4  # A classifier's mean loss.
# How much too long a regression's steps may still be: at the end of a fit, and within a batch.
LAST_OVERSHOOT, BATCH_OVERSHOOT = 2, 100
FAR = 5  # Scaled columns have means well below this.
SPARSE_INTERCEPT_SHARE = 0.01  # Its column is far denser than the rest.


def _about(centre: Floats, models: Floats) -> Floats:
    """The same models, each its coefficients and then its intercept, for rows less `centre`."""
    if not centre.any():
        return models
    return np.column_stack([models[:, :-1], models[:, -1] + (models[:, :-1] * centre).sum(axis=1)])


def _refuse_divergence(
    runs: list[Any], settings: linear.solvers.sgd.Settings, is_partial: bool, dtype: np.dtype[Any]
) -> None:
    worst = max(run.state["last_loss"] for run in runs)
    most = BLOW_UP if settings.loss in CURVATURES and not settings.curvature else math.inf
    cut = runs[0].state["last_cut"]
    if cut > math.log(BATCH_OVERSHOOT if is_partial else LAST_OVERSHOOT):
        symptom = f"the last steps were {math.exp(min(cut, 700)):.2g} times too long"
    elif not (worst < most and all(abs(run.mean()).max() < np.finfo(dtype).max for run in runs)):
        symptom = f"the mean loss reached {worst:.3g}"
    else:
        return
    raise ValueError(
        f"Training diverged: {symptom}. Scale the columns, as StandardScaler does, or use "
        "learning_rate='invscaling' with a smaller eta0."
    )


@dataclass(kw_only=True, repr=False, eq=False)
class StochasticModel(LinearModel):
    """`SGDClassifier` documents the parameters."""

    _losses: ClassVar[dict[str, int]]
    _aggressive_loss: ClassVar[str]
    _cuts_steps: ClassVar[bool] = False

    loss: str
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    random_state: Seed = None
    learning_rate: str
    eta0: float = 0.01
    power_t: float
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int = False

    def _settings(self, X: Any) -> linear.solvers.sgd.Settings:
        loss = self._losses[check_choice("loss", self.loss, self._losses)]
        schedule = SCHEDULES[check_choice("learning_rate", self.learning_rate, SCHEDULES)]
        alpha = check_real("alpha", self.alpha, at_least=0)
        if schedule == sgd.OPTIMAL and alpha == 0:
            raise ValueError(
                "alpha must be above 0 with learning_rate='optimal', which divides by it."
            )
        if schedule >= sgd.AGGRESSIVE and self.loss != self._aggressive_loss:
            raise ValueError(
                f"learning_rate={self.learning_rate!r} needs loss={self._aggressive_loss!r}."
            )
        strength, share = 0.0, 0.0
        if self.penalty is not None:
            kind = check_choice("penalty", self.penalty, ["l2", "l1", "elasticnet"])
            ratio = self.l1_ratio if kind == "elasticnet" else int(kind == "l1")
            strength, share = alpha, check_real("l1_ratio", ratio, at_least=0, at_most=1)
        average = int(self.average) if isinstance(self.average, bool | np.bool_) else self.average
        return sgd.Settings(
            loss=loss,
            width=check_real("epsilon", self.epsilon, at_least=0) * (self.loss != "absolute_error"),
            curvature=CURVATURES.get(loss, 0.0) * self._cuts_steps,
            l1=strength * share,
            l2=strength * (1 - share),
            schedule=schedule,
            rate=0.0 if schedule == sgd.OPTIMAL else check_real("eta0", self.eta0, above=0),
            power=check_real("power_t", self.power_t, at_least=0),
            alpha=alpha,
            intercept_share=self._has_intercept()
            * (SPARSE_INTERCEPT_SHARE if is_sparse(X) else 1.0),
            average_from=float(check_integer("average", average, at_least=0) or math.inf),
            shuffles=check_flag("shuffle", self.shuffle),
            tol=-math.inf if self.tol is None else check_real("tol", self.tol, at_least=0),
            patience=check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1),
        )

    def _restart(self, n_outputs: int, coef_init: Data = None, intercept_init: Data = None) -> None:
        """Go back to the first step, from the given coefficients, the last ones, or zeros."""
        coefs = self._starts((n_outputs, self.n_features_in_))
        intercepts: Floats = np.zeros(n_outputs)
        if self.warm_start and hasattr(self, "intercept_"):
            intercepts = as_start(self.intercept_, "intercept_", (n_outputs,))
        if coef_init is not None:
            coefs = as_start(coef_init, "coef_init", coefs.shape)
        if intercept_init is not None:
            intercepts = as_start(intercept_init, "intercept_init", (n_outputs,))
        self.coef_, self.intercept_, self.t_ = coefs, intercepts, 1.0
        self._iterates: Floats | None = None
        self._centre: Floats | None = None

    def _descend(self, X: Any, problems: list[linear.solvers.sgd.Labels], is_partial: bool) -> None:
        """Move the coefficients of each problem: by one epoch, or until progress stops."""
        settings, random = self._settings(X), check_random_state(self.random_state)
        max_iter = 1 if is_partial else check_integer("max_iter", self.max_iter, at_least=1)
        weights = problems[0].weights
        X, centre = self._centred(X, weights)
        rows = linear.solvers.as_rows(X)
        order = np.flatnonzero(weights) if len(weights) else np.arange(X.shape[0])
        validate = None
        if check_flag("early_stopping", self.early_stopping):
            if is_partial:
                raise ValueError("early_stopping should be False with partial_fit.")
            order, validate = self._hold_out(X, problems[0], order, random)
        shape = len(problems), self.n_features_in_
        means = np.column_stack([as_start(self.coef_, "coef_", shape), self.intercept_])
        iterates = means if self._iterates is None else self._iterates
        iterates, means = _about(centre, iterates), _about(centre, means)
        runs = [
            sgd.Descender(
                rows,
                labels,
                settings,
                order,
                primitives.new_stream(random),
                (iterate, mean, self.t_),
            )
            for labels, iterate, mean in zip(problems, iterates, means, strict=True)
        ]
        with progress(self.verbose, max_iter, type(self).__name__) as advance:
            for last in range(1, max_iter + 1) if validate or self.verbose else [max_iter]:
                running = [
                    pair for pair in zip(runs, problems, strict=True) if pair[0].is_running(last)
                ]
                if not running:
                    break
                sgd.run_together([run for run, _ in running], last, judges=validate is None)
                if validate:
                    for run, labels in running:
                        run.judge(-validate(run.mean(), labels))
                advance(loss=np.mean([run.state["last_loss"] for run in runs]))
        _refuse_divergence(runs, settings, is_partial, dtype := primitives.float_type(X))
        self._keep(runs, centre, dtype)
        if not (is_partial or self.tol is None or all(run.state["has_converged"] for run in runs)):
            warn_not_converged(
                f"{type(self).__name__} reached max_iter={max_iter} while its mean loss, "
                f"{max(run.state['last_loss'] for run in runs):.4g}, was still falling."
            )

    def _keep(self, runs: list[Any], centre: Floats, dtype: np.dtype[Any]) -> None:
        means = np.array([run.mean() for run in runs])
        self._adopt(means[:, :-1], centre, means[:, -1], dtype)
        self._iterates = None
        if self.average:
            self._iterates = _about(-centre, np.array([run.iterate() for run in runs]))
        self.n_iter_ = int(max(run.state["epoch"] for run in runs))
        self.t_ = float(max(run.state["step"] for run in runs))

    def _centred(self, X: Any, weights: Floats) -> tuple[Any, Floats]:
        """The checked rows less a centre, and that centre, which the first batch chooses.

        Steps overshoot on a column far from zero, and the intercept can take its mean at no cost.
        """
        magnitude = 0.0
        if not is_sparse(X):
            X = as_unchecked_matrix(X)
            magnitude = check_finite(X, "X")
        if self.t_ == 1 and self.fit_intercept and magnitude > FAR:
            moments = self._checked(primitives.measure(X, weights), X)
            is_far = abs(moments.means) > np.maximum(FAR, 2 * np.sqrt(moments.variances))
            if is_far.any():
                self._centre = (moments.means * is_far)[0].astype(X.dtype)
        if self._centre is None or is_sparse(X):
            return X, np.zeros(1)
        return runtime.readonly(primitives.centred(X, self._centre, X.dtype)), self._centre.astype(
            np.float64
        )

    def _hold_out(
        self, X: Any, labels: Any, order: Indices, random: np.random.RandomState
    ) -> tuple[Indices, Callable[[Floats, Any], float]]:
        """The rows left for training, and a function that scores coefficients on the rest."""
        from sklearn.model_selection import train_test_split  # Slow to import.

        share = check_real("validation_fraction", self.validation_fraction, above=0, below=1)
        strata = labels.targets[order] if labels.positive >= 0 else None
        train, test = train_test_split(order, test_size=share, random_state=random, stratify=strata)
        rows, targets = self._as_rows(primitives.take_rows(X, test)), labels.targets[test]
        weights = labels.weights[test] if len(labels.weights) else None

        def validate(coefs: Floats, labels: Any) -> float:
            scores = linear.score(linear.Plane(coefs[:-1], coefs[-1]), rows, linear.SCORES)[0][:, 0]
            if labels.positive >= 0:
                return float(
                    np.average((scores > 0) == (targets == labels.positive), weights=weights)
                )
            spread = np.average(
                (targets - np.average(targets, weights=weights)) ** 2, weights=weights
            )
            with np.errstate(over="ignore", invalid="ignore"):
                return float(
                    1 - np.average((targets - scores) ** 2, weights=weights) / (spread or 1)
                )

        return np.sort(train), validate
