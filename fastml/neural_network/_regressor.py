"""The regressor."""

from dataclasses import dataclass
from typing import Self

from sklearn.utils.metaestimators import available_if

from fastml._core.gate import Array, Data, Floats
from fastml._core.parameters import check_choice
from fastml._core.scoring import RegressorMixin

from ._base import Perceptron, is_stochastic
from ._reading import Extras
from ._settings import document
from ._targets import Coding, Quantities

OUT_ACTIVATIONS = {"squared_error": "identity", "poisson": "exp"}


@dataclass(eq=False, repr=False)
class _LossFirst:
    """As the last base class, it makes `loss` the first parameter, as it is in scikit-learn."""

    loss: str = "squared_error"


@document
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Perceptron, _LossFirst):
    """A multi-layer perceptron that predicts one quantity or several.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance of `y >= 0` with exponential outputs.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import MLPRegressor
    >>> X = np.linspace(-1, 1, 1000).reshape(-1, 1)
    >>> model = MLPRegressor(learning_rate_init=0.01, random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[0.7]]).round(1)
    array([0.5])
    """

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch, keeping the weights and the optimiser's state from the last call.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        return self._fit(X, y, Extras(sample_weight, is_partial=True))

    def predict(self, X: Data) -> Floats:
        """The expected targets of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or, with several outputs, (n_samples, n_outputs)
        """
        means = self._means(X)
        return means.ravel() if self.n_outputs_ == 1 else means

    def _choose_coding(self, y: Array, extras: Extras, is_new: bool) -> Coding:
        out_activation = OUT_ACTIVATIONS[check_choice("loss", self.loss, OUT_ACTIVATIONS)]
        return Quantities(y[:1].size if is_new else self.n_outputs_, out_activation)
