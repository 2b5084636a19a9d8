"""Checking the rows that a fit is given: to train on, to validate on, or by an augmenter."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.errors import blaming
from fastml._core.gate import Array, Data, as_weights, is_sparse
from fastml._core.sparse import as_dense_or_csr
from fastml.kernels import runtime

from ._data import UNWEIGHTED, Dataset, Matrix, take
from ._run import Job
from ._settings import Augmenter, Settings
from ._targets import Classes, Coding, read_y


class Extras(NamedTuple):
    """The optional arguments of `fit` and `partial_fit`."""

    sample_weight: Data = None
    X_val: Data = None
    y_val: Data = None
    sample_weight_val: Data = None
    X_unlabeled: Data = None
    classes: Data = None
    is_partial: bool = False


class Reader(NamedTuple):
    """Holds further data to the form of the training rows."""

    coding: Coding
    n_features: int
    input_dtype: np.dtype[Any]
    network_dtype: np.dtype[Any]
    check_names: Callable[[Data], None]

    def job(
        self, X: Matrix, y: Array, extras: Extras, settings: Settings, random: np.random.RandomState
    ) -> Job:
        training = self.dataset(X, y, extras.sample_weight)
        validation = self.validation(extras.X_val, extras.y_val, extras.sample_weight_val)
        if settings.early_stopping and validation is None:
            training, validation = hold_out(
                training, self.coding, settings.validation_fraction, random
            )
        X_unlabeled = self.matrix(extras.X_unlabeled, "X_unlabeled")
        augmented = self.augmenter(training, y, extras.sample_weight, settings.augmenters)
        return Job(settings, training, validation, X_unlabeled, augmented, self.coding.score)

    def matrix(self, X: Data, name: str) -> Matrix:
        if X is None:
            return None
        if hasattr(X, "columns"):
            self.check_names(X)
        matrix, _ = as_dense_or_csr(X, name, dtype=self.input_dtype)
        if matrix.shape[1] != self.n_features:
            raise ValueError(f"{name} has {matrix.shape[1]} features, but X has {self.n_features}.")
        return matrix

    def dataset(self, X: Matrix, y: Array, sample_weight: Data) -> Dataset:
        targets = self.coding.encode(y, self.network_dtype)
        weights = self.coding.weigh(targets)
        if sample_weight is not None:
            weights = as_weights(sample_weight, len(y)) * (1 if weights is None else weights)
        if weights is None:
            return Dataset(X, targets, UNWEIGHTED, np.arange(len(y)))
        if not weights.any():
            raise ValueError("Every row has weight zero, once class_weight is applied.")
        return Dataset(X, targets, runtime.readonly(weights), np.flatnonzero(weights))

    def validation(self, X: Data, y: Data, sample_weight: Data) -> Dataset | None:
        if X is None:
            return None
        X = self.matrix(X, "X_val")
        with blaming("In the validation rows"):
            data = self.dataset(X, read_y(y, X.shape[0]), sample_weight)
        return data if len(data.rows) == X.shape[0] else data.subset(data.rows)

    def augmenter(
        self, training: Dataset, y: Array, sample_weight: Data, augmenters: Sequence[Augmenter]
    ) -> Callable[[np.random.Generator], Dataset]:
        """A function that draws an epoch's rows. Augmenters never see rows that are left out."""
        X, rows = training.X, training.rows
        if augmenters and len(rows) < len(y):
            if sample_weight is not None:
                sample_weight = as_weights(sample_weight, len(y))[rows]
            X, y = take(X, rows), y[rows]
        return functools.partial(self._augment, augmenters, X, runtime.readonly(y), sample_weight)

    def _augment(
        self,
        augmenters: Sequence[Augmenter],
        X: Data,
        y: Data,
        sample_weight: Data,
        rng: np.random.Generator,
    ) -> Dataset:
        n_rows, was_sparse = len(y), is_sparse(X)
        for augment in augmenters:
            result = augment(X, y, rng)
            if not isinstance(result, tuple | list) or len(result) != 2 or result[0] is None:
                raise ValueError(
                    f"augment must return a pair (X, y); got a {type(result).__name__}."
                )
            X, y = result
        X = self.matrix(X, "The X from augment")
        if was_sparse and not is_sparse(X):  # The batch has no room for dense inputs.
            X = sparse.csr_array(X)
        if sample_weight is not None and X.shape[0] != n_rows:
            raise ValueError("With sample_weight, augment must keep the rows' number and order.")
        with blaming("In what augment returned"):
            return self.dataset(X, read_y(y, X.shape[0]), sample_weight)


def hold_out(
    data: Dataset, coding: Coding, fraction: float, random: np.random.RandomState
) -> tuple[Dataset, Dataset]:
    """Training and validation rows. As in scikit-learn, only two classes are stratified."""
    from sklearn.model_selection import train_test_split  # Slow to import.

    n_held = math.ceil(fraction * len(data.rows))
    if not 2 <= n_held < len(data.rows):
        raise ValueError(
            f"validation_fraction={fraction} holds out {n_held} of {len(data.rows)} sample(s), but "
            "early stopping needs at least 2 to validate on and 1 to train on."
        )
    is_binary = isinstance(coding, Classes) and coding.n_outputs == 1
    strata = data.targets[data.rows] if is_binary else None
    kept, held = train_test_split(
        data.rows, test_size=fraction, random_state=random, stratify=strata
    )
    return data._replace(rows=kept), data.subset(held)
